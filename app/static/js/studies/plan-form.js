// All that a new study is made of.

import { Problem } from "../common/api.js";
import { goalField, modelField, responseFields } from "../analysis/fields.js";
import { h } from "../common/dom.js";
import { fileDrop } from "../common/file-drop.js";
import {
  announce,
  checkbox,
  field,
  numberInput,
  radios,
  repeated,
  showFields,
  textInput,
} from "../common/forms.js";
import { readingFields, TABLES } from "../common/table-file.js";
import { splitList } from "../common/typed.js";
import { factorRows } from "./factors.js";
import { powerFields, rareFields } from "./options.js";
import { restrictionFields } from "./restrictions.js";
import { likelyModel, likelyRuns } from "./suggestions.js";
import { analysisOfBlocks, blockFields, mixtureFields } from "./structure.js";

const SOURCES = { factors: "Type factors", file: "Use a file of candidates" };

export function planForm(choices) {
  const source = radios("toggle", "Candidates", SOURCES);
  const [factors, model] = [factorRows(), modelField(choices)];
  const pool = poolFile(() => (source.value = "file"));
  const responses = repeated("result", responseRow);
  const runs = numberInput({ required: true, min: 1, step: 1, value: 12 });
  const [restrictions, blocks, mixture] = [restrictionFields(), blockFields(), mixtureFields()];
  const [power, rare] = [powerFields(), rareFields(choices)];
  const [typed, modelled] = [h("fieldset", factors.node), h("fieldset", model.node)];
  const ofFactors = h("fieldset", restrictions.node, mixture.node);

  const chosen = new Set();

  /** The model and the runs follow the factors, until they are `changed` themselves. */
  function update(changed) {
    chosen.add(changed);
    const isTyped = source.value === "factors";
    for (const fieldset of [typed, ofFactors]) showFields(fieldset, isTyped);
    showFields(pool.node, !isTyped);
    showFields(modelled, isTyped || !pool.isVectors());
    const known = isTyped ? factors.update() : [];
    for (const part of [restrictions, blocks, mixture]) part.update(known);
    if (!chosen.has(model.choice)) model.choice.value = likelyModel(known);
    if (!chosen.has(runs)) runs.value = likelyRuns(known, model.choice.value);
  }

  /** The `design`'s fields, what a `study` adds to them, and the `file` if that is the pool. */
  function read() {
    const { file, ...candidates } = typed.hidden
      ? pool.read()
      : { factors: factors.read(), ...restrictions.read(), ...mixture.read() };
    const [stated, more] = [rare.read(), rare.readMore()];
    // Among amounts that add up, no term can be changed alone, so its power would mislead.
    const hasPower = !(stated.family || more.mean || candidates.mixture);
    const design = {
      ...candidates,
      model: modelled.hidden || more.mean ? undefined : model.read(),
      rounding: "exact",
      ...sizeFields(hasPower && power.findsRuns()),
      ...(hasPower && power.read()),
      ...stated,
    };
    const taken = Object.keys(more).find((name) => design[name] !== undefined);
    if (taken) throw new Problem(`Other fields: the form sets ${taken} already.`);
    if (!responses.items.length) throw new Problem("What you measure: add a result.");
    const measured = responseFields(responses.items.map((row) => row.read()));
    return {
      file,
      design: { ...design, ...more },
      study: { ...measured, ...analysisOfBlocks(design) },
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
  const folds = h("div", blocks.node, ofFactors, power.node, rare.node);
  return {
    nodes: [source, typed, pool.node, responses.node, modelled, field("Runs", runs), folds],
    update,
    read,
    fillInExample: factors.fillInExample,
    isEmpty: () => !typed.hidden && factors.isEmpty(),
    catchDropsIn: pool.catchDropsIn,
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
  let file;
  const drop = fileDrop(
    "Drop a CSV or .xlsx file here, or choose one",
    `${TABLES},.npy`,
    (chosen) => {
      file = chosen;
      onchosen();
      announce(drop.node);
    },
  );
  const [categories, reading] = [textInput({ placeholder: "none" }), readingFields()];
  const vectors = checkbox("The columns are a model's own, so add no intercept");
  const node = h(
    "fieldset.stack",
    h("div.field", drop.node, h("p.hint", "A row for each setting that could be run.")),
    field("Columns whose numbers are only labels", categories),
    reading.node,
    vectors,
  );

  function read() {
    if (!file) throw new Problem("Choose a file of candidates first.");
    const labels = splitList(categories.value, "Columns");
    const kind = vectors.checked ? { intercept: false } : labels.length && { categories: labels };
    return { file, ...reading.read(), ...kind };
  }

  return { node, read, isVectors: () => vectors.checked, catchDropsIn: drop.catchDropsIn };
}
