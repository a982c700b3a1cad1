// A test that ran elsewhere: its file becomes the same advice that a session gives.

import { call, formOf } from "../common/api.js";
import { card, h, pageHeading } from "../common/dom.js";
import { fileDrop } from "../common/file-drop.js";
import {
  checkbox,
  errorLine,
  field,
  folded,
  latestOnly,
  select,
  setOptions,
  textInput,
} from "../common/forms.js";
import { questionFields } from "../common/questions.js";
import { columnsOf, likelyColumn, readingFields, TABLES } from "../common/table-file.js";
import { reworded } from "../common/wording.js";
import { adviceNodes } from "./advice.js";
import { liftTable } from "./lifts.js";

const ARMS = /^(arm|variant|variation|group|version|treatment|bucket)$/i;
const CONTROLS = /^(control|old|original|baseline|current|a)$/i;
const RESULTS = /^(reward|convert|conversion|click|bought|purchase|order|revenue|success)/i;
const EMPTY = { "": "Leave out, if they are few", zero: "Count as 0", skip: "Leave out" };

export function comparePage(_, signal) {
  let file, columns;
  const [arm, response, control, missing] = [select([]), select([]), select([]), select(EMPTY)];
  const split = textInput({ placeholder: "50, 50" });
  const once = checkbox("I looked only once, when I had planned to");
  const [reading, error, result] = [readingFields(), errorLine(), h("div.stack")];
  const questions = questionFields();
  const options = h(
    "div.stack",
    { hidden: true },
    field("Column of arms", arm),
    field("Column of results", response, "More is taken to be better."),
    field("Control", control),
    field("Intended split", split, "The control first. With it, lost visitors are noticed."),
  );

  function offerColumns() {
    const headings = columns.map(({ heading }) => heading);
    const isFew = ({ values, is_numeric: isNumeric }) => values?.length > 1 && !isNumeric;
    setOptions(arm, headings, likelyColumn(columns, ARMS, columns.find(isFew)));
    setOptions(response, headings, likelyColumn(columns, RESULTS, columns.at(-1)));
    options.hidden = false;
  }

  const compare = latestOnly(result, error, async (superseded) => {
    const stop = AbortSignal.any([signal, superseded]);
    result.replaceChildren();
    if (!file) return;
    if (!columns) {
      options.hidden = true;
      questions.clear();
      ({ columns } = await columnsOf(file, reading.read(), stop));
      offerColumns();
    }
    const names = columns.find(({ heading }) => heading === arm.value)?.values ?? [];
    const usual = names.find((name) => CONTROLS.test(name));
    setOptions(
      control,
      [["", "The first in sorted order"], ...names],
      names.includes(control.value) ? control.value : usual,
    );
    const stated = Object.entries({ arm, response, control, missing, split })
      .map(([name, input]) => [name, input.value.trim()])
      .filter(([, value]) => value);
    const fields = { ...Object.fromEntries(stated), ...reading.read(), peeked: !once.checked };
    fields.split &&= fields.split.replace(/\s*[/:;]\s*/g, ",").replaceAll("%", "");
    const form = formOf({ table: file, ...questions.answered(fields) });
    const sent = call("POST", "v1/comparisons", { form, signal: stop });
    result.append(...answerCards(await sent.catch(questions.ask)));
  });

  const drop = fileDrop("Drop a CSV or .xlsx file here, or choose one", TABLES, (chosen) => {
    [file, columns] = [chosen, undefined];
    compare();
  });
  reading.node.onchange = () => (columns = undefined);
  const more = folded("More options", once, field("Empty results", missing), reading.node);
  const note = h("p.hint", "A row for each visitor, totals for each arm, or a session's log.");
  const fields = h("div.stack", { onchange: compare }, options, questions.node, more);
  const asking = h("section.card.stack", h("div.field", drop.node, note), fields);
  const page = h(
    "div.stack",
    pageHeading("Compare a finished test"),
    h("div.workbench", asking, h("div.stack", error, result)),
  );
  drop.catchDropsIn(page);
  return page;
}

function answerCards(comparison) {
  const report = { ...comparison, reward: { type: comparison.reward_type } };
  // A comparison calls any numbers `real`, and most of those are amounts, which have a lift.
  if (report.reward.type === "real" && report.arms.every(({ mean }) => mean > 0)) {
    report.reward.type = "revenue";
  }
  const table = liftTable("Arms", ["Arm"]);
  const rows = report.arms.map((arm) => ({
    titles: [arm.arm],
    arm,
    isControl: arm.arm === report.control,
  }));
  table.show(rows, report.reward);
  const notes = (report.notes ?? []).map((text) => h("p.hint", reworded(text)));
  return [
    h("section.card.stack.tight", { ariaLabel: "Advice" }, adviceNodes(report), notes),
    card("Arms", undefined, table.node),
  ];
}
