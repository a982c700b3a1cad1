// Fields that both a plan and an analysis have: the model, and the goal of each result.

import { h } from "../common/dom.js";
import { checkbox, field, numberInput, select, showFields, textInput } from "../common/forms.js";

const GOALS = { max: "Highest", min: "Lowest", target: "A target" };
const TRANSFORMS = {
  "": "Choose for me",
  none: "As they are",
  log: "Logarithm",
  sqrt: "Square root",
  logit: "Logit, for shares",
};

/** `others` are choices before the server's own, of which "" is for no model. */
export function modelField({ models }, model = "linear", others = {}) {
  const choices = { ...others, ...models, formula: "A formula" };
  const isNamed = Object.hasOwn(choices, model);
  const choice = select(choices, isNamed ? model : "formula");
  const example = "temp * flour + I(temp^2)";
  const formula = textInput({ required: true, placeholder: example, value: isNamed ? "" : model });
  const typed = h("fieldset", field("Formula", formula, "A name with spaces goes in `backticks`."));
  choice.oninput = () => showFields(typed, choice.value === "formula");
  choice.oninput();
  return {
    node: h("div.stack", field("Model", choice), typed),
    choice,
    read: () => (typed.hidden ? choice.value : formula.value.trim()) || undefined,
  };
}

export function goalField(goal = "max", label = "Goal") {
  const isTarget = typeof goal === "number";
  const choice = select(GOALS, isTarget ? "target" : goal);
  const target = numberInput({ required: true, value: isTarget ? goal : "" });
  const typed = h("fieldset", field("Target", target));
  choice.oninput = () => showFields(typed, choice.value === "target");
  choice.oninput();
  return {
    nodes: [field(label, choice), typed],
    read: () => (typed.hidden ? choice.value : target.valueAsNumber),
  };
}

/** The scale on which results are fitted. One that a study has stated can only be replaced. */
export function transformField(transform = "") {
  const choice = select(TRANSFORMS, transform);
  choice.options[0].hidden = Boolean(transform);
  return { node: field("Scale of the results", choice), read: () => choice.value || undefined };
}

export const fixedBlocksCheck = (checked) =>
  checkbox("Only these blocks: predict for their average, not for any day", checked);

/** A request's `response` and `goal`, from pairs of a name and its goal. */
export function responseFields(pairs) {
  if (pairs.length === 1) return { response: pairs[0][0], goal: pairs[0][1] };
  return { response: pairs.map(([name]) => name), goal: Object.fromEntries(pairs) };
}
