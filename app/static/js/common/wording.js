// The server names a request's fields. People know only the labels of the form.

// For the field that a refusal starts with.
const LABELS = {
  alpha: "Confidence",
  arm: "Column of arms",
  arms: "Arms",
  attributes: "Segments",
  blocks: "Blocks",
  budget: "Runs",
  candidates: "Candidates",
  categories: "Categories",
  center_points: "Centre points",
  control: "Control",
  criterion: "Criterion",
  delta: "Confidence",
  duration: "Time before any advice",
  effect: "Smallest change that matters",
  exclude: "Combinations to rule out",
  factors: "Factors",
  family: "Kind of result",
  goal: "Goal",
  hard_to_change: "Hard to change",
  margin: "Too small to matter",
  max_pulls: "No repeats",
  means: "Usual result",
  metrics: "Guardrails",
  missing: "Empty results",
  mixture: "Mixture",
  model: "Model",
  name: "Name",
  noise: "Usual spread",
  power: "Power",
  region: "Limits",
  response: "What you measure",
  run_sheet: "The sheet",
  share: "Its share",
  sigma: "Noise between repeats",
  split: "Intended split",
  table: "The file",
  time_limit: "Time limit",
};
// Anywhere in a sentence, but for inside quotes, where it is the user's own text.
const PHRASES = {
  "reward.window": "the wait for a reward",
  "reward.cap": "a largest amount",
  "reward.low": "Lowest",
  "reward.high": "Highest",
  "reward.default": "“If none comes”",
  "policy.split": "the split",
  "policy.horizon": "“Planned decisions”",
  "policy.type": "the policy",
  "duration 0 gives": "a “Time before any advice” of 0, under Settings, gives",
  "an absolute_tolerance": "its harm in points, under Settings",
  "set decimal to '.' or ','": "choose the decimal mark",
  "first send its settings as JSON": "first correct its settings in the table",
  "the budget": "the number of runs",
  "set fixed_blocks": "tick “Only these blocks”, by the model and goal",
  "give a range in factors": "give the factor a range, as in 20 to 40, under Add runs",
  "; if it is a factor, list it in numbers or in categories": "",
  "or if one of these is no factor, give model or ignore":
    "or if one of these is no factor, choose a Model",
  "list it in categories": "mark it as labels",
  "set missing to zero": "set “Empty results” to “Count as 0”",
  "or else to skip": "or else to “Leave out”",
  "set total": "change its total",
  "add plots": "add blocks",
  plots: "blocks",
  "give intercept": "choose a model",
  max_pulls: "“No repeats”",
  hard_to_change: "“Hard to change”",
  center_points: "centre points",
  time_limit: "the time limit",
  pulls: "runs",
};
const escaped = Object.keys(PHRASES).map((phrase) => phrase.replaceAll(".", "\\."));
const PHRASE = new RegExp(`(?:\\b|(?=;))(?:${escaped.join("|")})(?!\\w)|(?<!\\w)'[^']*'`, "g");
const FIELD = /^([a-z_]+)(?:\[(\d+)\])?(?:(?:\.[^:]*)?: | (?=\d|must))/;

export const reworded = (text) => text.replace(PHRASE, (found) => PHRASES[found] ?? found);

export function rewordedRefusal(text) {
  const [start, field, place] = FIELD.exec(text) ?? [];
  if (field === "body") return reworded(text.slice(start.length));
  if (!Object.hasOwn(LABELS, field ?? "")) return reworded(text);
  const row = place === undefined || field === "split" ? "" : `, row ${Number(place) + 1}`;
  return `${LABELS[field]}${row}: ${reworded(text.slice(start.length))}`;
}
