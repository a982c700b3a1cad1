// A study's runs, into which results are typed. Each is saved as its cell is left.

import { Problem } from "../common/api.js";
import { h, keyedList, setChildren, setText } from "../common/dom.js";
import { quoted } from "../common/format.js";
import { checkbox, showFailure, textInput } from "../common/forms.js";
import { pager, table } from "../common/tables.js";
import { parseNumber } from "../common/typed.js";

const RUNS_ON_A_PAGE = 100;
const FAILED = "failed";

export const resultsOf = ({ response = "reward", trials }) => [response, trials ?? []].flat();

/** `save(entry)` resolves once that one is stored. */
export function runsTable(save, error, signal) {
  let study, layout;
  const unsaved = new Set();
  const body = h("tbody", { onkeydown: moveDownOnEnter });
  const frame = table("Runs", [], body);
  const showRows = keyedList(body, ({ run }) => `${run} ${layout.key}`, row);
  const pages = pager(showRows, RUNS_ON_A_PAGE);
  const correcting = checkbox("Correct settings that came out otherwise");
  correcting.onchange = () => update(study);
  addEventListener("beforeunload", (event) => unsaved.size && event.preventDefault(), { signal });

  /** `entryOf(text)` gives what to save. What is typed stays, marked, until it is stored. */
  function cell(label, entryOf) {
    const input = textInput({ ariaLabel: label });
    input.oninput = () => unsaved.add(input);
    async function store() {
      const text = input.value;
      if (!unsaved.has(input) || input.ariaBusy) return;
      [input.ariaBusy, input.ariaInvalid, input.title] = ["true", null, ""];
      try {
        if (text !== input.defaultValue) await save(entryOf(text.trim()));
        if (input.value === text) unsaved.delete(input);
      } catch (failure) {
        [input.ariaInvalid, input.title] = ["true", failure.message];
        showFailure(error, failure);
      }
      input.ariaBusy = null;
      if (input.value !== text && document.activeElement !== input) store();
    }
    input.onblur = store;
    const show = (value) => {
      input.defaultValue = value;
      if (!unsaved.has(input)) input.value = value;
    };
    return { node: h("td.entry", input), show };
  }

  function row({ run, settings }) {
    const plain = () => {
      const node = h("td");
      return { node, show: (value) => setText(node, String(value)) };
    };
    const setting = (name) =>
      cell(`${name} of run ${run}`, (text) => {
        const level = typeof settings[name] === "number" ? parseNumber(text, `Run ${run}`) : text;
        return { run, settings: { [name]: level ?? text } };
      });
    const result = (name) =>
      cell(`${name} of run ${run}`, (text) => ({ run, [name]: parseResult(text, run) }));
    const cells = [
      ...layout.own.map(([name]) => [plain(), (each) => each[name] ?? "–"]),
      ...layout.factors.map((name) => [
        correcting.checked ? setting(name) : plain(),
        (each) => each.settings[name],
      ]),
      ...layout.results.map((name) => [
        result(name),
        (each) => each[name] ?? (each.failed ? FAILED : ""),
      ]),
    ];
    const node = h(
      "tr",
      cells.map(([own]) => own.node),
    );
    return { node, update: (each) => cells.forEach(([own, valueOf]) => own.show(valueOf(each))) };
  }

  function update(latest) {
    study = latest;
    const { runs, rounds, plan } = study;
    const own = [
      ["run", "Run"],
      rounds.length > 1 && ["round", "Round"],
      runs.some((run) => run.block) && ["block", "Block"],
      runs.some((run) => run.arm) && ["arm", "Candidate"],
    ].filter(Boolean);
    const [factors, results] = [Object.keys(runs[0].settings ?? {}), resultsOf(plan)];
    layout = { own, factors, results, key: `${own} ${correcting.checked}` };
    const labels = [...own.map(([, label]) => label), ...factors, ...results];
    setChildren(
      frame.querySelector("thead tr"),
      labels.map((label) => h("th", label)),
    );
    correcting.hidden = !factors.length;
    pages.show(runs);
  }

  return { node: h("div.stack.compact.runs", frame, pages.node), correcting, update };
}

function parseResult(text, run) {
  if (/^(failed|na|n\/a)$/i.test(text)) return null;
  const value = parseNumber(text, `Run ${run}`);
  if (value !== undefined) return value;
  const fault = text ? `${quoted(text)} is not a number` : "a result cannot be taken back";
  throw new Problem(`Run ${run}: ${fault}; type a number with no unit, or ${quoted(FAILED)}.`);
}

function moveDownOnEnter({ key, target }) {
  if (key !== "Enter") return;
  const cell = target.closest("td");
  const below = cell.parentNode.nextSibling?.cells[cell.cellIndex].firstChild;
  if (below) below.focus();
  else target.blur();
}
