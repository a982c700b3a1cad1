// The folded parts of a plan: its power, and what few people need.

import { Problem } from "../common/api.js";
import { h } from "../common/dom.js";
import { checkbox, field, folded, numberIn, numberInput, select } from "../common/forms.js";

const USUAL_EFFECT = 2; // times the noise
const ENOUGH_POWER = 0.8;

export function powerFields() {
  const [effect, sigma] = [0, 1].map(() => numberInput({ min: 0 }));
  const fewest = checkbox(`Find the fewest runs with ${100 * ENOUGH_POWER}% power`);
  const fields = [
    field("Smallest change that matters", effect, "In the units of what you measure."),
    field("Noise between repeats", sigma, "How much two runs alike differ: a standard deviation."),
    fewest,
  ];
  return {
    node: folded("How many runs are enough?", fields),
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
  const distinct = checkbox("No repeats");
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

  const node = folded(
    "More options",
    field("Kind of result", family),
    field("Centre points", centres, "Runs at the middle, which show curvature."),
    distinct,
    field("Criterion", criterion),
    field("Other fields, as JSON", more, "Any that POST /v1/designs takes."),
  );
  const read = () => ({
    criterion: criterion.value,
    family: family.selectedIndex ? family.value : undefined,
    center_points: numberIn(centres) || undefined,
    max_pulls: distinct.checked ? 1 : undefined,
  });
  return { node, read, readMore };
}
