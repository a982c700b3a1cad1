// The server's sentences name a request's fields. People know only the labels of the form.
//
// A field is named in three ways: at the start of a refusal, as in "budget: …"; in backticks and
// brackets after the advice that it carries out, as in "(`family=binomial`)"; or by a name that no
// English word looks like, such as "max_pulls". Nothing else in a sentence is read.

import { quoted } from "./format.js";

const LABELS = {
  absolute_tolerance: "Harm in points or units",
  alpha: "Confidence",
  arm: "Columns",
  arms: "Arms",
  attributes: "Segments",
  block: "Columns",
  blocks: "Blocks",
  budget: "Runs",
  candidates: "Candidates",
  categories: "Columns",
  center_points: "Centre points",
  control: "Control",
  count: "Columns",
  covariates: "Columns",
  criterion: "Criterion",
  decimal: "Decimal mark",
  delta: "Confidence",
  duration: "Time before any advice",
  effect: "Smallest change that matters",
  exclude: "What cannot be run",
  factors: "Factors",
  fallback: "Arm for those outside the ramp",
  family: "Kind of result",
  fixed_blocks: "Only these blocks",
  goal: "Goal",
  hard_to_change: "Hard to change",
  header: "First row",
  ignore: "Columns",
  margin: "Too small to matter",
  max_pulls: "No repeats",
  means: "Usual result",
  metric: "Columns",
  metrics: "Guardrails",
  missing: "Empty results",
  mixture: "Mixture",
  model: "Model",
  name: "Name",
  noise: "Usual spread",
  numbers: "Columns",
  order: "Columns",
  per: "Divided by",
  period: "Columns",
  "policy.horizon": "Planned decisions",
  "policy.split": "Split",
  "policy.type": "Policy",
  power: "Power",
  probability: "Columns",
  prove: "The proof",
  region: "What cannot be run",
  response: "Results",
  "reward.cap": "Largest amount that counts",
  "reward.default": "If none comes",
  "reward.high": "Highest",
  "reward.low": "Lowest",
  "reward.window": "Wait for a reward",
  run_sheet: "The sheet",
  share: "Its share",
  sigma: "Noise between repeats",
  split: "Intended split",
  table: "The file",
  time_limit: "Time limit",
  tolerance: "May worsen by",
  transform: "Scale of the results",
  trials: "Columns",
  unit: "Columns",
  variance: "Columns",
  worksheet: "Worksheet",
};
// The last kind is the user's own text, in quotes, which is passed over.
const NAMED = / \(`([\w.]+)[^`]*`\)|\b([a-z]+(?:[_.][a-z]+)+)\b|(?<!\w)'[^']*'/g;
const LEADING = /^([a-z_]+)(?:\[(\d+)\])?(\.[^:\s]*)?(?:[^:\s]*: | (?=\d|must))/;

const labelOf = (field, own = {}) =>
  [own, LABELS].find((labels) => Object.hasOwn(labels, field))?.[field];

/** A note or a verdict, with the form's labels in place of the fields that it names. */
export function reworded(text, own) {
  return text.replace(NAMED, (found, advised, named) => {
    const label = labelOf(advised ?? named, own);
    if (advised) return label ? ` (see ${quoted(label)})` : "";
    return label ? quoted(label) : found;
  });
}

/** The same for a refusal, which begins with its field. `own` has labels that differ on a page. */
export function rewordedRefusal(text, own) {
  const [start, field, place, within = ""] = LEADING.exec(text) ?? [];
  if (field === "body") return reworded(text.slice(start.length), own);
  const label = start && (labelOf(field + within, own) ?? labelOf(field, own));
  if (!label) return reworded(text, own);
  const row = place === undefined || field === "split" ? "" : `, row ${Number(place) + 1}`;
  return `${label}${row}: ${reworded(text.slice(start.length), own)}`;
}
