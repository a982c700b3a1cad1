// Any table of results, analysed with no study.

import { call, formOf, Problem } from "../common/api.js";
import { h, keyedList, setText } from "../common/dom.js";
import {
  errorLine,
  field,
  folded,
  latestOnly,
  percentInput,
  select,
  shareIn,
} from "../common/forms.js";
import { headingsOf, likelyColumn, tableInput } from "../common/table-input.js";
import {
  fixedBlocksCheck,
  goalField,
  modelField,
  responseFields,
  transformField,
} from "./fields.js";
import { findingsView } from "./findings.js";

const ROLES = {
  response: "A result",
  numbers: "A factor, as numbers",
  categories: "A factor, as labels",
  block: "Days, batches or plots",
  covariates: "Measured beforehand",
  order: "The order of the runs",
  trials: "The number of trials",
  ignore: "Not used",
};
const RESULTS = /^(reward|result|response|yield|y)$/i;
const PREDICTED = 10;

export function analysePage(choices, signal) {
  let options;
  const [error, findings, stated, more] = [
    errorLine(),
    findingsView(signal),
    h("div.stack"),
    h("div.stack"),
  ];
  const confidence = percentInput(0.95, { required: true, min: 50, max: 99.99 });
  const chosenModel = h("p.hint");

  /** Each file starts with a fresh form, so that nothing said of the last one is applied to it. */
  async function open(stop) {
    for (const node of [stated, more]) node.replaceChildren();
    const { columns, has_plan: hasPlan } = await table.describe(stop);
    const likely = likelyColumn(
      columns,
      RESULTS,
      columns.findLast((column) => column.is_numeric),
    );
    table.columns.reset(headingsOf(columns), hasPlan ? [] : [[likely, "response"]]);
    options = hasPlan ? plannedOptions() : tableOptions(choices);
    stated.append(...options.nodes);
    more.append(...options.moreNodes);
  }

  async function ask(stop) {
    if (!options) await open(stop);
    const request = options.read(table.read());
    if (!fields.checkValidity()) throw new Problem("Fill in the form to see the analysis.");
    const delta = Number((1 - shareIn(confidence)).toFixed(6));
    const form = formOf({
      run_sheet: table.file,
      ...request,
      delta,
      top: PREDICTED,
      profiles: true,
    });
    return call("POST", "v1/estimates", { form, signal: stop });
  }

  const analyse = latestOnly(findings.node, error, async (superseded) => {
    findings.show(null);
    setText(chosenModel, "");
    if (!table.file) return;
    const analysis = await ask(superseded).catch(table.ask);
    const [first] = analysis.responses ? Object.values(analysis.responses) : [analysis];
    table.columns.showReading(first.read_as);
    if (first.model) setText(chosenModel, `Fitted: ${choices.models[first.model] ?? first.model}.`);
    findings.show(analysis);
  });

  const table = tableInput({
    roles: ROLES,
    note: "A row for each run, with its settings and what you measured.",
    onfile() {
      options = undefined;
      analyse();
    },
  });
  table.worksheet.onchange = () => (options = undefined);
  const fields = h(
    "form.stack",
    { onchange: analyse, onsubmit: () => false },
    table.columns.node,
    stated,
    chosenModel,
    folded("More options", more, field("Confidence, in %", confidence), table.readingNode),
  );
  const page = h(
    "div.workbench",
    h("section.card.stack", table.dropNode, fields),
    h("div.stack", error, findings.node),
  );
  table.catchDropsIn(page);
  return page;
}

const plannedOptions = () => ({
  nodes: [h("p.hint", "This workbook carries its plan, which is used.")],
  moreNodes: [],
  read: (stated) => stated,
});

function tableOptions(choices) {
  const [goals, goalNodes] = [new Map(), h("div.stack")];
  const showGoals = keyedList(
    goalNodes,
    (name) => name,
    (name) => {
      goals.set(name, goalField("max", `Goal for ${name}`));
      return { node: h("div.columns", goals.get(name).nodes), update() {} };
    },
  );
  const model = modelField(choices, "", { "": "The simplest that fits" });
  const [family, transform, fixed] = [
    select(choices.families),
    transformField(),
    fixedBlocksCheck(),
  ];

  /** The request, from the columns' `roles` and from these fields. */
  function read({ response = [], ...roles }) {
    showGoals(response);
    if (!response.length) throw new Problem("Under “Columns”, mark the one that has your results.");
    return {
      ...roles,
      ...responseFields(response.map((name) => [name, goals.get(name).read()])),
      model: model.read(),
      transform: transform.read(),
      fixed_blocks: fixed.checked || undefined,
      family: family.value,
    };
  }

  return {
    nodes: [goalNodes, model.node],
    moreNodes: [field("Kind of result", family), transform.node, fixed],
    read,
  };
}
