// A study's runs, into which results are typed. Each is saved as its cell is left.

import { Problem } from "../common/api.js";
import { h, keyedList, setChildren, setText } from "../common/dom.js";
import { number, quoted } from "../common/format.js";
import { checkbox, textInput } from "../common/forms.js";
import { pager, table } from "../common/tables.js";
import { parseNumber } from "../common/typed.js";
import { unsavedCells } from "./unsaved.js";

const RUNS_ON_A_PAGE = 100;
const FAILED = "failed";

export const resultsOf = ({ response = "reward", trials }) => [response, trials ?? []].flat();

const shownResult = (run, column) => String(run[column] ?? (run.failed ? FAILED : ""));

/** `enter(entry)` resolves once that one is stored. */
export function runsTable(name, enter, signal) {
  let study, layout;
  const body = h("tbody", { onkeydown: moveDownOnEnter });
  const frame = table("Runs", [], body);
  const showRows = keyedList(body, ({ run }) => `${run} ${layout.key}`, row);
  const pages = pager(showRows, RUNS_ON_A_PAGE);
  const unsaved = unsavedCells(name, save, () => study && pages.show(study.runs), signal);
  const correcting = checkbox("Correct settings that came out otherwise");
  correcting.onchange = () => update(study);

  function save({ run, column, isSetting }, text) {
    const stored = study.runs.find((each) => each.run === run);
    if (isSetting) {
      const isNumber = typeof stored.settings[column] === "number";
      const level = isNumber ? parseNumber(text, "The setting") : text;
      return enter({ run, settings: { [column]: level ?? text } });
    }
    if (text) return enter({ run, [column]: parseResult(text) });
    if (!shownResult(stored, column)) return undefined;
    if (layout.results.some((other) => other !== column && stored[other] !== null)) {
      throw new Problem(
        "one of a run's several results cannot be emptied alone. Use “Undo an entry”.",
      );
    }
    return enter({ run, clear: true });
  }

  /** What is typed stays, marked if it was refused, until it is stored. */
  function entry(cell) {
    const input = textInput({ ariaLabel: `${cell.column} of run ${cell.run}` });
    input.oninput = () => unsaved.type(cell, input.value);
    input.onblur = () => unsaved.store(cell);
    function show(stored) {
      const edit = unsaved.get(cell);
      if (input.value !== (edit?.text ?? stored)) input.value = edit?.text ?? stored;
      input.ariaInvalid = edit?.fault ? "true" : null;
    }
    return { node: h(cell.isSetting ? "td.entry" : "td.entry.result", input), show };
  }

  function row({ run }) {
    const plain = (selector = "td") => {
      const node = h(selector);
      return { node, show: (text) => setText(node, text) };
    };
    const cells = [
      ...layout.own.map(([own]) => [plain(), (each) => String(each[own] ?? "–")]),
      ...layout.factors.map((column) => [
        correcting.checked ? entry({ run, column, isSetting: true }) : plain(),
        (each) => String(each.settings[column]),
      ]),
      ...layout.expected.map((column) => [
        plain("td.muted"),
        (each) => number(each.expected?.[column]?.mean),
      ]),
      ...layout.results.map((column) => [
        entry({ run, column }),
        (each) => shownResult(each, column),
      ]),
    ];
    // On a narrow screen the headers are gone, and each cell shows its own.
    const labels = [...layout.labels, ...layout.results];
    cells.forEach(([own], place) => (own.node.dataset.label = labels[place]));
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
    const expected = results.filter((column) => runs.some((run) => run.expected?.[column]));
    const labels = [
      ...own.map(([, label]) => label),
      ...factors,
      ...expected.map((column) => (results.length > 1 ? `Expected ${column}` : "Expected")),
    ];
    layout = { own, factors, expected, results, labels, key: `${labels} ${correcting.checked}` };
    setChildren(
      frame.querySelector("thead tr"),
      labels.map((label) => h("th", label)),
      results.map((label) => h("th.result", label)),
    );
    correcting.hidden = !factors.length;
    pages.show(runs);
  }

  return { node: h("div.stack.compact.runs", frame, pages.node, unsaved.node), correcting, update };
}

function parseResult(text) {
  if (/^(failed|na|n\/a)$/i.test(text)) return null;
  const value = parseNumber(text);
  if (value !== undefined) return value;
  throw new Problem(
    `${quoted(text)} is not a number; type a number with no unit, or ${quoted(FAILED)}.`,
  );
}

function moveDownOnEnter({ key, target }) {
  if (key !== "Enter") return;
  const cell = target.closest("td");
  const below = cell.parentNode.nextSibling?.cells[cell.cellIndex].firstChild;
  if (below) below.focus();
  else target.blur();
}
