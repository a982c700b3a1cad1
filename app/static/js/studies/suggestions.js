// A model and a number of runs that suit the factors, for someone who has chosen neither.

import { isNumeric, levelsOf } from "./levels.js";

// With more, the first job is to find those that matter.
const MOST_FACTORS_FOR_CURVES = 5;
const SPARE_RUNS = 4; // for judging the noise
const FEWEST_RUNS = 12;

const canBend = ({ spec }) => isNumeric(spec) && levelsOf(spec)?.length !== 2;

/** A straight line would run only the ends of a range, and miss a best setting between them. */
export const likelyModel = (factors) =>
  factors.length <= MOST_FACTORS_FOR_CURVES && factors.some(canBend) ? "quadratic" : "linear";

export function likelyRuns(factors, model) {
  const widths = factors.map(({ spec }) => (isNumeric(spec) ? 1 : levelsOf(spec).length - 1));
  const sum = (values) => values.reduce((total, value) => total + value, 0);
  const pairs = (sum(widths) ** 2 - sum(widths.map((width) => width ** 2))) / 2;
  const further = { interactions: pairs, quadratic: pairs + factors.filter(canBend).length };
  const needed = 1 + sum(widths) + (further[model] ?? 0) + SPARE_RUNS;
  return Math.max(FEWEST_RUNS, 4 * Math.ceil(needed / 4));
}

/** For a search: two runs for each factor and two more, as the server itself would choose. */
export const firstRoundRuns = (factors) => Math.min(Math.max(2 * factors.length + 2, 5), 20);
