// The part of the form that says what a good design is: criterion, budget and further options.

import { Problem } from "../common/api.js";
import { h } from "../common/dom.js";
import { field, numberInput, select } from "../common/forms.js";

const CRITERIA = {
  D: "D: all effects together",
  A: "A: the average effect",
  E: "E: the least certain effect",
  I: "I: the average prediction",
  G: "G: the worst prediction",
  c: "c: one prediction (needs targets)",
};
const ROUNDINGS = {
  exact: "Exactly this many",
  distinct: "Exactly, no repeats",
  ceil: "Round shares up",
};

export function goalFields() {
  const criterion = select(CRITERIA);
  const budget = numberInput({ required: true, min: 1, step: 1, value: 12 });
  const rounding = select(ROUNDINGS);
  const more = h("textarea", {
    rows: 3,
    spellcheck: false,
    placeholder: '{"exclude": [{"temp": 200, "flour": "rye"}]}',
  });
  const moreHint =
    "Any other fields of POST /v1/designs, such as exclude, targets, constraints or sigma.";

  function readMore() {
    let fields;
    try {
      fields = JSON.parse(more.value.trim() || "{}");
    } catch (error) {
      throw new Problem(`More options: ${error.message}.`);
    }
    if (fields?.constructor !== Object) throw new Problem("More options: give a JSON object.");
    return fields;
  }

  const read = () => ({
    criterion: criterion.value,
    budget: budget.valueAsNumber,
    ...(rounding.value === "distinct"
      ? { rounding: "exact", max_pulls: 1 }
      : { rounding: rounding.value }),
  });

  const nodes = [
    field("Criterion", criterion, "What the runs should measure most precisely."),
    h("div.columns.uneven", field("Runs", budget), field("Rounding", rounding)),
    h("details", h("summary", "More options"), field("As JSON", more, moreHint)),
  ];
  return { nodes, read, readMore };
}
