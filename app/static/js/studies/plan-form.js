// All that a new study is made of.

import { goalField, modelField, responseFields } from "../analysis/fields.js";
import { Problem } from "../common/api.js";
import { h, setText } from "../common/dom.js";
import {
  announce,
  cardChoice,
  checkbox,
  field,
  folded,
  group,
  numberInput,
  radios,
  repeated,
  showFields,
  textInput,
} from "../common/forms.js";
import { headingsOf, tableInput } from "../common/table-input.js";
import { factorRows } from "./factors.js";
import { powerFields, rareFields } from "./options.js";
import { restrictionFields } from "./restrictions.js";
import { analysisOfBlocks, blockFields, mixtureFields } from "./structure.js";
import { firstRoundRuns, likelyModel, likelyRuns } from "./suggestions.js";

export const AIMS = {
  model: [
    "Understand the factors",
    "Which ones matter, and how much. One round of runs is often enough.",
  ],
  best: ["Find the best run", "In as few runs as you can. Each small round builds on the last."],
};
const SOURCES = { factors: "Type factors", file: "Use a file of candidates" };
const ROLES = {
  numbers: "A factor, as numbers",
  categories: "A factor, as labels",
  ignore: "Not used",
};

export function planForm(choices) {
  const [aim, source] = [cardChoice("You want to", AIMS), radios("toggle", "Candidates", SOURCES)];
  const [factors, model] = [factorRows(), modelField(choices)];
  const pool = poolFile(() => (source.value = "file"));
  const responses = repeated("result", responseRow);
  const runs = numberInput({ required: true, min: 1, step: 1, value: 12 });
  const [size, distinct] = [
    field("Runs", runs),
    checkbox("No repeats: run each setting at most once"),
  ];
  const [restrictions, blocks, mixture] = [restrictionFields(), blockFields(), mixtureFields()];
  const [power, rare] = [powerFields(), rareFields(choices)];
  const [typed, modelled] = [h("fieldset", factors.node), h("fieldset", model.node)];
  const [ofFactors, ofModel] = [
    h("fieldset", restrictions.node, mixture.node),
    h("fieldset", power.node),
  ];
  const isSearch = () => aim.value === "best";

  const chosen = new Set();

  /** The model and the runs follow the factors, until they are `changed` themselves. */
  function update(changed) {
    chosen.add(changed);
    const isTyped = source.value === "factors";
    for (const fieldset of [typed, ofFactors]) showFields(fieldset, isTyped);
    showFields(pool.node, !isTyped);
    showFields(modelled, !isSearch() && (isTyped || !pool.isVectors()));
    for (const fieldset of [ofModel, rare.ofModel]) showFields(fieldset, !isSearch());
    setText(size.firstChild, isSearch() ? "Runs in the first round" : "Runs");
    const known = isTyped ? factors.update() : [];
    for (const part of [restrictions, blocks, mixture]) part.update(known);
    if (!chosen.has(model.choice)) model.choice.value = likelyModel(known);
    if (!chosen.has(runs))
      runs.value = isSearch() ? firstRoundRuns(known) : likelyRuns(known, model.choice.value);
  }

  function readCandidates() {
    if (typed.hidden) return pool.read();
    const { factors: stepped, ...limits } = restrictions.read();
    return { factors: { ...factors.read(), ...stepped }, ...limits, ...mixture.read() };
  }

  /** The `design`'s fields, what a `study` adds to them, and the `file` if that is the pool. */
  function read() {
    const { file, ...candidates } = readCandidates();
    const [stated, more] = [rare.read(), rare.readMore()];
    // Among amounts that add up, no term can be changed alone, so its power would mislead.
    const hasPower = !(isSearch() || stated.family || more.mean || candidates.mixture);
    const design = {
      ...candidates,
      model: modelled.hidden || more.mean ? undefined : model.read(),
      rounding: isSearch() ? undefined : "exact",
      max_pulls: distinct.checked ? 1 : undefined,
      ...sizeFields(hasPower && power.findsRuns()),
      ...(hasPower && power.read()),
      ...stated,
    };
    if (!hasPower && !isSearch() && power.isTyped()) {
      throw new Problem(
        "How many runs are enough? That is known only for plain measurements, and not in a mixture; empty those fields.",
      );
    }
    const taken = Object.keys(more).find((name) => design[name] !== undefined);
    if (taken) throw new Problem(`Other fields: the form sets ${taken} already.`);
    if (!responses.items.length) throw new Problem("What you measure: add a result.");
    const measured = responseFields(responses.items.map((row) => row.read()));
    return {
      file,
      design: { ...design, ...more },
      study: { ...measured, ...(isSearch() ? { aim: "best" } : analysisOfBlocks(design)) },
    };
  }

  /** For a power, one block is repeated as often as it takes. */
  function sizeFields(findsRuns) {
    const blocked = blocks.read(runs.valueAsNumber);
    if (!findsRuns) return { budget: runs.valueAsNumber, ...blocked };
    return blocked.blocks
      ? { ...blocked, blocks: { sizes: blocked.blocks.sizes.slice(0, 1) } }
      : {};
  }

  responses.add();
  update();
  const folds = h("div", blocks.node, ofFactors, ofModel, rare.node);
  return {
    nodes: [
      group("You want to", aim),
      source,
      typed,
      pool.node,
      responses.node,
      modelled,
      h("div.field", size, distinct),
      folds,
    ],
    update,
    read,
    table: pool.table,
    fillInExample: factors.fillInExample,
    isEmpty: () => !typed.hidden && factors.isEmpty(),
  };
}

function responseRow() {
  const [name, goal] = [textInput({ placeholder: "result" }), goalField()];
  return {
    node: h("div.wrapped", field("What you measure", name), goal.nodes),
    read: () => [name.value.trim() || name.placeholder, goal.read()],
  };
}

function poolFile(onchosen) {
  const table = tableInput({
    roles: ROLES,
    note: "A row for each setting that could be run.",
    alsoAccepts: ",.npy",
    onfile() {
      onchosen();
      announce(table.dropNode);
      offerColumns();
    },
  });
  table.worksheet.onchange = () => {
    table.columns.reset([]);
    if (table.file) offerColumns();
  };
  const vectors = checkbox("The columns are a model's own, so add no intercept");

  async function offerColumns() {
    const { file } = table;
    // If the file cannot be read, planning its runs says why.
    const described = await table.describe().catch(() => undefined);
    if (described && file === table.file) table.columns.add(headingsOf(described.columns));
  }

  function read() {
    if (!table.file) throw new Problem("Choose a file of candidates first.");
    return { file: table.file, ...table.read(), ...(vectors.checked && { intercept: false }) };
  }

  const node = h(
    "fieldset.stack",
    table.dropNode,
    table.columns.node,
    folded("How to read the file", table.readingNode, vectors),
  );
  return { node, table, read, isVectors: () => vectors.checked };
}
