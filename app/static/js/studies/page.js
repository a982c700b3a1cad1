// One study: its findings, its runs and its plan.

import { findingsView } from "../analysis/findings.js";
import { call, formOf, studyPath } from "../common/api.js";
import { loadChoices } from "../common/choices.js";
import { ask } from "../common/dialogs.js";
import { card, h, notFound, pageHeading, saveFile, setChildren, setText } from "../common/dom.js";
import { count, plural, quoted } from "../common/format.js";
import { actionButton, errorLine, folded, showFailure } from "../common/forms.js";
import { poll } from "../common/poll.js";
import { tableInput } from "../common/table-input.js";
import { reworded, rewordedRefusal } from "../common/wording.js";
import { askForAnalysis, askForRuns } from "./changes.js";
import { entriesFold } from "./entries.js";
import { planCard } from "./plan.js";
import { resultsOf, runsTable } from "./runs.js";
import { searchView } from "./search.js";
import { forgetUnsaved } from "./unsaved.js";

const SHEETS = {
  xlsx: "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
  csv: "text/csv",
};
// Each look costs the server an analysis, and others' results come seldom.
const PAUSE = 30_000;

export function studyPage(query, signal) {
  const name = query.get("name") ?? "";
  let study, choices;
  let turn = Promise.resolve();
  let sending = 0;
  const [error, subtitle, entryNote] = [errorLine(), h("p.hint"), h("p.hint", { role: "status" })];
  const action = (label, run, selector = "button") => actionButton(selector, label, error, run);
  const addRuns = () => askForRuns(study, send);
  const findings = findingsView(signal, () => study.runs.some((run) => run.arm !== undefined));
  const search = searchView(action("Plan the next round", addRuns, "button.primary"), signal);
  const plan = h("div");

  /** One at a time, so that an older answer never replaces a newer one. */
  function inTurn(work) {
    const result = turn.then(work);
    turn = result.catch(() => {});
    return result;
  }

  async function send(method, segments, options) {
    sending += 1;
    findings.node.classList.add("stale");
    try {
      await inTurn(async () => show(await call(method, studyPath(name, ...segments), options)));
    } finally {
      findings.node.classList.toggle("stale", (sending -= 1) > 0);
    }
  }

  async function enter(route, options, done) {
    await send("POST", [route], options);
    setText(entryNote, [done, ...(study.notes ?? []).map((note) => reworded(note))].join(" "));
    entries.refresh();
  }

  const runs = runsTable(
    name,
    (entry) => enter("results", { json: [entry] }, `Run ${entry.run} is saved.`),
    signal,
  );
  const entries = entriesFold(
    name,
    (change) => enter("undo", { json: { change } }, `Entry ${change} is undone.`),
    signal,
  );
  const sheet = sheetDrop(async (form, file) => {
    setText(entryNote, "");
    await enter("results", { form }, `${quoted(file.name)} is saved.`);
    // Notes on the sheet must be read first, and they stand beside the table.
    if (study.analysis && !study.notes) (study.search ? search : findings).node.scrollIntoView();
  });

  const download = (format) => async () => {
    const options = { accept: SHEETS[format], read: (answer) => answer.blob() };
    saveFile(
      `${name}.${format}`,
      await inTurn(() => call("GET", studyPath(name, "runs"), options)),
    );
  };

  function remove() {
    const text = "Its plan and its results will be lost for good.";
    ask({ title: `Delete ${quoted(name)}?`, text, verb: "Delete", dangerous: true }, async () => {
      await call("DELETE", studyPath(name));
      forgetUnsaved(name);
      location.hash = "#/studies";
    });
  }

  const actions = h(
    "div.buttons",
    { hidden: true },
    action("Add runs", addRuns),
    action("Model and goal", () => askForAnalysis(study, send)),
    action("Delete", remove),
  );
  const advice = "Keep to this order. Type each result, or “failed”; it is saved as you go.";
  const sheets = [
    action("Download .xlsx", download("xlsx")),
    action("Download CSV", download("csv")),
  ];
  const runsCard = h(
    "section.card.stack",
    h("header.heading", h("div", h("h2", "Runs"), h("p.hint", advice)), h("div.buttons", sheets)),
    runs.node,
    entryNote,
    sheet.nodes,
    h("div", entries.node, folded("More options", runs.correcting, sheet.readingNode)),
  );
  const content = h("div.stack");
  const missing = Object.assign(notFound("study", "#/studies"), { hidden: true });

  function show(latest) {
    missing.hidden = Boolean(latest);
    content.hidden = actions.hidden = !latest;
    if (!latest) return;
    // The findings lead, but do not push the table away from someone who is typing in it.
    const isAnalysed = Boolean(latest.analysis);
    if (!study) {
      const parts = [search.node, findings.node, plan];
      content.append(...parts.toSpliced(latest.search ? 1 : isAnalysed ? 2 : 0, 0, runsCard));
    }
    study = latest;
    setText(subtitle, progress(study));
    runs.update(study);
    search.show(study);
    setChildren(plan, planCard(study, choices));
    const reason = study.reason && rewordedRefusal(study.reason);
    findings.show(
      study.analysis,
      reason && card(isAnalysed ? "Not all is analysed" : "No findings yet", reason),
    );
  }

  async function load(get) {
    choices ??= await loadChoices();
    const orNone = (problem) => (problem.status === 404 ? null : Promise.reject(problem));
    await inTurn(async () => show(await get(studyPath(name)).catch(orNone)));
  }

  const { failure } = poll(signal, load, PAUSE);
  const page = h(
    "div.stack",
    pageHeading(name, subtitle, actions),
    failure,
    error,
    missing,
    content,
  );
  sheet.catchDropsIn(page);
  return page;
}

/** Takes a filled-in sheet. One that was refused is sent again once its question is answered. */
function sheetDrop(enter) {
  const error = errorLine();

  async function send() {
    const { file } = table;
    if (!file) return;
    error.replaceChildren();
    try {
      await enter(formOf({ run_sheet: file, ...table.read() }), file).catch(table.ask);
      if (file === table.file) table.forget();
    } catch (failure) {
      showFailure(error, failure);
    }
  }

  const prompt = "Or drop the filled-in sheet here, or choose it";
  const table = tableInput({ roles: { ignore: "A remark" }, prompt, onfile: send });
  table.readingNode.onchange = table.columns.node.onchange = send;
  const { dropNode, columns, readingNode, catchDropsIn } = table;
  return { nodes: [dropNode, error, columns.node], readingNode, catchDropsIn };
}

function progress({ runs, plan }) {
  const measured = runs.filter((run) => resultsOf(plan).some((column) => run[column] !== null));
  const blocks = new Set(runs.map((run) => run.block).filter(Boolean)).size;
  const size = plural(runs.length, "run") + (blocks ? ` in ${plural(blocks, "block")}` : "");
  return `${size} · ${count(measured.length)} with results`;
}
