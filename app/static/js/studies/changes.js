// What can be changed in a study: more runs, and how the results are analysed.

import { fixedBlocksCheck, goalField, modelField, transformField } from "../analysis/fields.js";
import { loadChoices } from "../common/choices.js";
import { ask } from "../common/dialogs.js";
import { h } from "../common/dom.js";
import {
  field,
  folded,
  numberIn,
  numberInput,
  select,
  showFields,
  textInput,
} from "../common/forms.js";
import { describeLevels, isNumeric, levelsOf, parseLevels } from "./levels.js";
import { AIMS } from "./plan-form.js";
import { restrictionFields } from "./restrictions.js";
import { blockSizes } from "./structure.js";

const NO_MODEL = { read: () => undefined };

/** Curves and vectors have no model to choose. */
async function modelOf({ plan, runs }) {
  if (plan.mean || !runs[0].settings) return NO_MODEL;
  // A plan that states none has its model chosen by the results, which Save must not end.
  return modelField(
    await loadChoices(),
    plan.model ?? "",
    plan.model ? {} : { "": "The simplest that fits" },
  );
}

/** `send(method, segments, options)` changes the study. */
export async function askForRuns(study, send) {
  const { plan, rounds } = study;
  const runs = numberInput({
    required: true,
    min: 1,
    step: 1,
    value: plan.blocks?.sizes?.[0] ?? 4,
  });
  const blocks = numberInput({ min: 1, step: 1, placeholder: "like the first" });
  const isSearch = plan.aim === "best";
  const [model, restrictions] = [
    isSearch ? NO_MODEL : await modelOf(study),
    restrictionFields(plan),
  ];
  const factors = Object.entries(plan.factors ?? {}).map(([name, spec]) => ({
    id: name,
    name,
    spec,
  }));
  const levels = levelFields(factors.filter(({ spec }) => isNumeric(spec)));
  restrictions.node.oninput = () => restrictions.update(factors);
  restrictions.update(factors);
  const question = {
    title: "Add runs",
    text: isSearch
      ? "They go where the best is likely to be. Small rounds need the fewest runs in all."
      : "They are the best ones given those that you have.",
    controls: [
      h("div.columns", field("Runs", runs), plan.blocks && field("Blocks", blocks)),
      model.node,
      factors.length > 0 && h("div", levels.node, restrictions.node),
    ],
    verb: "Add runs",
  };
  ask(question, () => {
    const { factors: stepped, ...limits } = restrictions.read();
    const changed = { ...stepped, ...levels.read() };
    const json = {
      round: rounds.length + 1,
      budget: runs.valueAsNumber,
      blocks: numberIn(blocks) && { sizes: blockSizes(runs.valueAsNumber, numberIn(blocks)) },
      model: model.read(),
      factors: Object.keys(changed).length ? changed : undefined,
      ...limits,
    };
    return send("POST", ["runs"], { json });
  });
}

function levelFields(factors) {
  const inputs = factors.map(({ spec }) => textInput({ defaultValue: describeLevels(spec) }));
  const hasPairs = factors.some(({ spec }) => levelsOf(spec)?.length === 2);
  const hint = hasPairs && h("p.hint", "Curvature needs a third level, or a range.");
  const node = folded(
    "Other levels",
    hint,
    factors.map(({ name }, at) => field(name, inputs[at])),
  );
  node.hidden = !factors.length;
  function read() {
    const changed = factors
      .map(({ name }, at) => [name, inputs[at]])
      .filter(([, input]) => input.value !== input.defaultValue)
      .map(([name, input]) => [name, parseLevels(input.value.trim(), name).spec]);
    return Object.fromEntries(changed);
  }
  return { node, read };
}

export async function askForAnalysis(study, send) {
  const { response = "reward", goal, aim: before = "model" } = study.plan;
  const names = [response].flat();
  const goalOf = (name) => (typeof goal === "object" ? goal[name] : goal);
  const goals = names.map((name) => goalField(goalOf(name), `Goal for ${name}`));
  const model = await modelOf(study);
  const hasBlocks = study.runs.some((run) => run.block);
  const fixed = fixedBlocksCheck(Boolean(study.plan.fixed_blocks));
  const aim = select(
    Object.entries(AIMS).map(([value, [title]]) => [value, title]),
    before,
  );
  const transform = transformField(study.plan.transform);
  const modelled = h("fieldset.stack", model.node, hasBlocks && fixed);
  aim.oninput = () => showFields(modelled, aim.value === "model");
  aim.oninput();
  const controls = [
    field("You want to", aim),
    modelled,
    ...goals.map(({ nodes }) => h("div.columns", nodes)),
    folded("More options", transform.node),
  ];
  ask({ title: "Model and goal", controls, verb: "Save" }, () => {
    const isFixed = fixed.checked === Boolean(study.plan.fixed_blocks) ? undefined : fixed.checked;
    const json = {
      aim: aim.value === before ? undefined : aim.value,
      goal: Object.fromEntries(names.map((name, at) => [name, goals[at].read()])),
      transform: transform.read(),
      ...(!modelled.hidden && { model: model.read(), fixed_blocks: isFixed }),
    };
    return send("PATCH", [], { json });
  });
}
