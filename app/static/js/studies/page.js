// One study: its findings, its runs and its plan.

import { findingsView } from "../analysis/findings.js";
import { call, formOf, studyPath } from "../common/api.js";
import { loadChoices } from "../common/choices.js";
import { ask } from "../common/dialogs.js";
import { card, h, notFound, pageHeading, saveFile, setChildren, setText } from "../common/dom.js";
import { fileDrop } from "../common/file-drop.js";
import { count, plural, quoted } from "../common/format.js";
import { actionButton, errorLine, folded, showFailure } from "../common/forms.js";
import { poll } from "../common/poll.js";
import { readingFields, TABLES } from "../common/table-file.js";
import { reworded, rewordedRefusal } from "../common/wording.js";
import { askForAnalysis, askForRuns } from "./changes.js";
import { planCard } from "./plan.js";
import { resultsOf, runsTable } from "./runs.js";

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
  const [error, entryError, subtitle, entryNote] = [
    errorLine(),
    errorLine(),
    h("p.hint"),
    h("p.hint", { role: "status" }),
  ];
  const [findings, plan] = [findingsView(signal), h("div")];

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

  async function enter(options, done) {
    await send("POST", ["results"], options);
    if (!content.querySelector("[aria-invalid]")) entryError.textContent = "";
    setText(entryNote, [done, ...(study.notes ?? []).map(reworded)].join(" "));
  }

  const runs = runsTable(
    (entry) => enter({ json: [entry] }, `Run ${entry.run} is saved.`),
    entryError,
    signal,
  );
  const reading = readingFields();
  const drop = fileDrop("Or drop the filled-in sheet here, or choose it", TABLES, (file) => {
    entryNote.textContent = "";
    const form = formOf({ run_sheet: file, ...reading.read() });
    enter({ form }, `${quoted(file.name)} is saved.`).catch((failure) => {
      showFailure(entryError, failure);
      more.open ||= /decimal mark|worksheet/i.test(entryError.textContent);
    });
  });
  const more = folded("More options", runs.correcting, reading.node);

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
      location.hash = "#/studies";
    });
  }

  const action = (label, run) => actionButton("button", label, error, run);
  const actions = h(
    "div.buttons",
    { hidden: true },
    action("Add runs", () => askForRuns(study, send)),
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
    entryError,
    entryNote,
    drop.node,
    more,
  );
  const content = h("div.stack");
  const missing = Object.assign(notFound("study", "#/studies"), { hidden: true });

  function show(latest) {
    missing.hidden = Boolean(latest);
    content.hidden = actions.hidden = !latest;
    if (!latest) return;
    // The findings lead, but do not push the table away from someone who is typing in it.
    const isAnalysed = Boolean(latest.analysis);
    if (!study)
      content.append(...(isAnalysed ? [findings.node, runsCard] : [runsCard, findings.node]), plan);
    study = latest;
    setText(subtitle, progress(study));
    runs.update(study);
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
  drop.catchDropsIn(page);
  return page;
}

function progress({ runs, plan }) {
  const measured = runs.filter((run) => resultsOf(plan).some((column) => run[column] !== null));
  const blocks = new Set(runs.map((run) => run.block).filter(Boolean)).size;
  const size = plural(runs.length, "run") + (blocks ? ` in ${plural(blocks, "block")}` : "");
  return `${size} · ${count(measured.length)} with results`;
}
