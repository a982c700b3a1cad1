// A finished test's answer: the advice, and a scorecard of every result against the control.

import { badge, card, h } from "../common/dom.js";
import { exactPercent, listed, quoted } from "../common/format.js";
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
    h(
      "section.card.stack.tight",
      { ariaLabel: "Advice" },
      adviceNodes(report),
      basis(report, results, hasGoal),
      notes,
    ),
    card(
      "Scorecard",
      `Each result against the control, “${report.control}”.${caution}`,
      scorecard(results, hasGoal),
    ),
    card("Arms", `On ${report.response}.`, arms.node),
  ];
}

/** Says what the advice rests on, and what it leaves out. */
function basis({ response, read_as: roles, advice }, results, hasGoal) {
  const unused = Object.keys(roles ?? {}).filter((heading) => roles[heading] === "ignored");
  const isHarmed = ({ response: name, arms, reward, goal, tolerance }) => {
    const own = arms.find(({ arm }) => arm === advice.arm);
    const sign = signOf(effectOf(own, measureOf(reward)));
    return tolerance === undefined && hasGoal(name) && sign === (goal === "max" ? -1 : 1);
  };
  const harmed = results.slice(1).filter(isHarmed);
  const names = (headings) => listed(headings.map(quoted));
  return [
    harmed.length > 0 &&
      h(
        "p.warning-note",
        `${quoted(advice.arm)} is worse on ${names(harmed.map((each) => each.response))}. The advice ignores that until you say how much it may worsen.`,
      ),
    unused.length > 0 &&
      h(
        "p",
        `${quoted(response)} decides. Not used: ${names(unused)}. You can change that under “Columns”.`,
      ),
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

const signOf = ({ lower, upper }) => (lower > 0 ? 1 : upper < 0 ? -1 : 0);

/** What the interval shows. With no `goal`, a change is neither good nor bad. */
function finding(effect, goal) {
  const sign = signOf(effect);
  if (!sign) return badge("no clear change");
  if (!goal) return badge(sign > 0 ? "higher" : "lower");
  return sign > 0 === (goal === "max") ? badge("better", "good") : badge("worse", "bad");
}
