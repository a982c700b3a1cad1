// Any table of results, analysed with no study.

import { call, formOf, Problem } from "../common/api.js";
import { card, h } from "../common/dom.js";
import { fileDrop } from "../common/file-drop.js";
import {
  checkbox,
  errorLine,
  field,
  folded,
  group,
  latestOnly,
  percentInput,
  repeated,
  select,
  shareIn,
} from "../common/forms.js";
import { questionFields } from "../common/questions.js";
import {
  columnsOf,
  likelyColumn,
  readAsTable,
  readingFields,
  TABLES,
} from "../common/table-file.js";
import { fixedBlocksCheck, goalField, modelField, responseFields } from "./fields.js";
import { findingsView } from "./findings.js";

const RESULTS = /^(reward|result|response|yield|y)$/i;
const PREDICTED = 10;

export function analysePage(choices, signal) {
  let file, options;
  const [reading, error, findings] = [readingFields(), errorLine(), findingsView(signal)];
  const confidence = percentInput(0.95, { required: true, min: 50, max: 99.99 });
  const [asked, questions, readAs] = [h("div"), questionFields(), h("div")];

  const analyse = latestOnly(findings.node, error, async (superseded) => {
    const stop = AbortSignal.any([signal, superseded]);
    findings.show(null);
    readAs.replaceChildren();
    if (!file) return;
    if (!options) {
      asked.replaceChildren();
      questions.clear();
      const { columns, has_plan: hasPlan } = await columnsOf(file, reading.read(), stop);
      options = hasPlan ? plannedOptions() : tableOptions(columns, choices);
      asked.append(options.node);
    }
    if (!fields.checkValidity()) throw new Problem("Fill in the form to see the analysis.");
    const delta = Number((1 - shareIn(confidence)).toFixed(6));
    const request = { ...options.read(), ...reading.read(), delta, top: PREDICTED, profiles: true };
    const form = formOf({ run_sheet: file, ...questions.answered(request) });
    const analysis = await call("POST", "v1/estimates", { form, signal: stop }).catch(
      questions.ask,
    );
    const [first] = analysis.responses ? Object.values(analysis.responses) : [analysis];
    const fitted = first.model && `The model: ${choices.models[first.model] ?? first.model}.`;
    if (first.read_as)
      readAs.append(card("How the columns were read", fitted, readAsTable(first.read_as)));
    findings.show(analysis);
  });

  const drop = fileDrop("Drop a CSV or .xlsx file here, or choose one", TABLES, (chosen) => {
    [file, options] = [chosen, undefined];
    analyse();
  });
  reading.node.onchange = () => (options = undefined);
  const more = folded("More options", field("Confidence, in %", confidence), reading.node);
  const fields = h(
    "form.stack",
    { onchange: analyse, onsubmit: () => false },
    asked,
    questions.node,
    more,
  );
  // Adding or removing a row is announced as input, and no change follows it.
  fields.oninput = ({ target }) => target.matches(".rows") && analyse();
  const note = h("p.hint", "A row for each run, with its settings and what you measured.");
  const asking = h("section.card.stack", h("div.field", drop.node, note), fields);
  const page = h(
    "div.workbench",
    h("div.stack", asking, readAs),
    h("div.stack", error, findings.node),
  );
  drop.catchDropsIn(page);
  return page;
}

const plannedOptions = () => ({
  node: h("p.hint", "This workbook carries its plan, which is used."),
  read: () => ({}),
});

function tableOptions(columns, choices) {
  const headings = columns.map(({ heading }) => heading);
  const numeric = columns.filter((column) => column.is_numeric);
  const likely = likelyColumn(columns, RESULTS, numeric.at(-1));
  const responses = repeated("result", () => {
    const taken = responses.items.map((row) => row.read()[0]);
    const free = numeric.map(({ heading }) => heading).findLast((each) => !taken.includes(each));
    const [column, goal] = [select(headings, taken.length ? free : likely), goalField()];
    const node = h("div.wrapped", field("Column of results", column), goal.nodes);
    return { node, read: () => [column.value, goal.read()] };
  });
  const model = modelField(choices, "", { "": "The simplest that fits" });
  const [block, family] = [select([["", "Detect"], ...headings]), select(choices.families)];
  const trials = select([["", "None"], ...headings]);
  const labels = numeric.filter(({ values }) => values).map(({ heading }) => checkbox(heading));
  const fixed = fixedBlocksCheck();
  responses.add();

  function read() {
    if (!responses.items.length) throw new Problem("Add a result to analyse.");
    const categories = labels.filter((each) => each.checked).map((each) => each.textContent);
    return {
      ...responseFields(responses.items.map((row) => row.read())),
      model: model.read(),
      block: block.value || undefined,
      fixed_blocks: fixed.checked || undefined,
      family: family.value,
      trials: trials.value || undefined,
      categories: categories.length ? categories : undefined,
    };
  }

  const rest = folded(
    "Blocks, labels and counts",
    field("Column of days or batches", block),
    fixed,
    group("Numbers that are only labels", h("div.wrapped", labels)),
    h("div.columns", field("Kind of result", family), field("Column of trials", trials)),
  );
  return { node: h("div.stack", responses.node, model.node, rest), read };
}
