// A finished test's answer: the advice, and a scorecard of every result against the control.

import { badge, card, h } from "../common/dom.js";
import { exactPercent } from "../common/format.js";
import { intervalBars, intervalText, pagedTable } from "../common/tables.js";
import { reworded } from "../common/wording.js";
import { adviceNodes } from "../sessions/advice.js";
import {
  effectFormat,
  effectOf,
  guardrailBadge,
  liftTable,
  meanFormat,
  measureOf,
} from "../sessions/lifts.js";

/** A response's answer with the `reward` that a session's report would have. */
function asReport(answer) {
  // A comparison calls any numbers `real`, and most of those are amounts, which have a lift.
  const isAmount = answer.reward_type === "real" && answer.arms.every(({ mean }) => mean > 0);
  return {
    ...answer,
    reward: { type: isAmount ? "revenue" : answer.reward_type, goal: answer.goal },
  };
}

/** `hasGoal(name)` is whether the user has said which way is better for that result. */
export function comparisonCards(comparison, hasGoal) {
  const report = asReport(comparison);
  const results = Object.values(comparison.responses ?? [comparison]).map(asReport);
  const arms = liftTable("Arms", ["Arm"]);
  const rows = report.arms.map((arm) => ({
    titles: [arm.arm],
    arm,
    isControl: arm.arm === report.control,
  }));
  arms.show(rows, report.reward);
  const notes = (report.notes ?? []).map((text) => h("p.hint", reworded(text)));
  const caution =
    results.length > 1
      ? " Each interval holds alone, so among many results one may seem to move by chance."
      : "";
  return [
    h("section.card.stack.tight", { ariaLabel: "Advice" }, adviceNodes(report), notes),
    card(
      "Scorecard",
      `Each result against the control, “${report.control}”.${caution}`,
      scorecard(results, hasGoal),
    ),
    card("Arms", `On ${report.response}.`, arms.node),
  ];
}

function scorecard(results, hasGoal) {
  const rows = results.flatMap((result) =>
    result.arms
      .filter(({ arm }) => arm !== result.control)
      .map((arm) => ({ result, arm, measure: measureOf(result.reward) })),
  );
  // Lifts share a scale. Differences are each in their own units, and get no bar.
  const liftOf = ({ arm, measure }) => effectOf(measure === "lift" ? arm : undefined, measure);
  const bar = intervalBars(rows.map(liftOf), 0);
  const hasRivals = rows.length > results.length;
  const columns = [
    h("th", "Result"),
    h("th.number", "Control"),
    h("th.number", hasRivals ? "Arm" : rows[0].arm.arm),
    h("th.number", "Change"),
    h("th.drawing"),
    h("th", "Finding"),
  ];
  const node = pagedTable("Scorecard", columns, rows, (row) => {
    const { result, arm, measure } = row;
    const [mean, effect] = [meanFormat(result.arms, result.reward.type), effectOf(arm, measure)];
    const change = effectFormat([effect], measure);
    return [
      h(
        "td.name",
        titleOf(result, hasRivals && arm.arm),
        h("p.hint", ruleOf(result, hasGoal(result.response))),
      ),
      h("td.number", mean(result.arms.find((each) => each.arm === result.control).mean)),
      h("td.number", mean(arm.mean)),
      h("td.number", h("strong", change(effect.mean)), h("p.hint", intervalText(effect, change))),
      h("td.drawing", bar(liftOf(row))),
      h("td", guardrailBadge(arm) ?? finding(effect, hasGoal(result.response) && result.goal)),
    ];
  });
  node.classList.add("lifts", "scorecard");
  return node;
}

const titleOf = ({ response, per }, arm) =>
  `${response}${per ? ` per ${per}` : ""}${arm ? `: ${arm}` : ""}`;

function ruleOf({ goal, tolerance }, hasGoal) {
  if (tolerance !== undefined)
    return `may ${goal === "min" ? "rise" : "fall"} by ${exactPercent(tolerance)}`;
  return hasGoal ? `${goal === "min" ? "lower" : "higher"} is better` : "";
}

/** What the interval shows. With no `goal`, a change is neither good nor bad. */
function finding({ lower, upper }, goal) {
  const sign = lower > 0 ? 1 : upper < 0 ? -1 : 0;
  if (!sign) return badge("no clear change");
  if (!goal) return badge(sign > 0 ? "higher" : "lower");
  return sign > 0 === (goal === "max") ? badge("better", "good") : badge("worse", "bad");
}
