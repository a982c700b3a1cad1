// How good some planned runs are: their proven efficiency, and their power.

import { termLabel } from "../analysis/terms.js";
import { badge, h } from "../common/dom.js";
import { boundPercent, exactPercent, number, plural, wholePercent } from "../common/format.js";
import { meterCell, pagedTable } from "../common/tables.js";

const ENOUGH = 0.8;

const STATUSES = {
  best_found: ["Not proven best"],
  time_limit: ["Stopped at the time limit", "warning"],
  inaccurate: ["Not fully converged", "warning"],
};

/** `proven` is what to call a design that is optimal. */
export const statusBadge = (status, proven = "Proven best") =>
  status === "optimal" ? badge(proven, "good") : badge(...STATUSES[status]);

export function efficiencySentence(runs, status, efficiency) {
  if (status === "optimal") return `No other ${plural(runs, "run")} would tell you more.`;
  const claim =
    efficiency === null
      ? "the best that the search found"
      : `proven at least ${boundPercent(efficiency, 1)} as efficient as the best possible`;
  return `These ${plural(runs, "run")} are ${claim}.`;
}

/** `plan` has the `effect`, `sigma` and `delta` that the powers are for. */
export function powerNodes(powers, { effect, sigma, delta = 0.05 }) {
  const change = sigma
    ? `a change of ${number(effect)} amid noise of ${number(sigma)}`
    : `a change of ${number(effect)} times the noise between repeats`;
  const weak = powers.filter(({ power }) => !(power >= ENOUGH)).length;
  const advice = weak
    ? ` For ${weak} of ${powers.length} it is below ${wholePercent(ENOUGH)}; more runs raise it.`
    : "";
  const cells = ({ term, power }) => [
    h("td.name", termLabel(term)),
    meterCell(power ?? 0, !(power >= ENOUGH)),
    h("td.number", wholePercent(power)),
  ];
  const level = `with a ${exactPercent(delta)} risk of a false alarm`;
  return [
    h("p.hint", `The chance of finding ${change}, ${level}.${advice}`),
    pagedTable(
      "Power",
      [h("th", "Effect"), h("th.drawing"), h("th.number", "Power")],
      powers,
      cells,
    ),
  ];
}
