// The folded parts of a plan: its power, and what few people need.

import { Problem } from "../common/api.js";
import { h } from "../common/dom.js";
import {
  checkbox,
  field,
  folded,
  numberIn,
  numberInput,
  positiveInput,
  select,
} from "../common/forms.js";

const USUAL_EFFECT = 2; // times the noise
const ENOUGH_POWER = 0.8;

export function powerFields() {
  const [effect, sigma] = [0, 1].map(() => positiveInput());
  const fewest = checkbox(`Find the fewest runs with ${100 * ENOUGH_POWER}% power`);
  const fields = [
    field("Smallest change that matters", effect, "In the units of what you measure."),
    field("Noise between repeats", sigma, "How much two runs alike differ: a standard deviation."),
    fewest,
  ];
  return {
    node: folded("How many runs are enough?", fields),
    isTyped: () => Boolean(effect.value || sigma.value || fewest.checked),
    findsRuns: () => fewest.checked,
    read() {
      if (Boolean(effect.value) !== Boolean(sigma.value)) {
        throw new Problem("Give both the smallest change that matters and the noise, or neither.");
      }
      const power = fewest.checked ? ENOUGH_POWER : undefined;
      return { effect: numberIn(effect) ?? USUAL_EFFECT, sigma: numberIn(sigma), power };
    },
  };
}

export function rareFields({ criteria, families }) {
  const labels = Object.entries(criteria).map(([name, summary]) => [name, `${name}: ${summary}`]);
  const [criterion, family] = [select(labels), select(families)];
  const centres = numberInput({ min: 0, step: 1, placeholder: "none" });
  const more = h("textarea", { rows: 2, spellcheck: false, placeholder: '{"time_limit": 300}' });

  function readMore() {
    let fields;
    try {
      fields = JSON.parse(more.value.trim() || "{}");
    } catch (error) {
      throw new Problem(`Other fields: ${error.message}.`);
    }
    if (fields?.constructor !== Object) throw new Problem("Other fields: give a JSON object.");
    return fields;
  }

  // A search has no model, so these do not apply to it.
  const ofModel = h(
    "fieldset.stack",
    field("Centre points", centres, "Runs at the middle, which show curvature."),
    field("Criterion", criterion),
  );
  const node = folded(
    "More options",
    field("Kind of result", family),
    ofModel,
    field("Other fields, as JSON", more, "Any that POST /v1/designs takes."),
  );
  const read = () => ({
    family: family.selectedIndex ? family.value : undefined,
    ...(!ofModel.hidden && {
      criterion: criterion.value,
      center_points: numberIn(centres) || undefined,
    }),
  });
  return { node, ofModel, read, readMore };
}
