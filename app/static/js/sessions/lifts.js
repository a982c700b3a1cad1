// Arms beside the control: as a lift, or as a difference where rewards can be negative.

import { badge, h } from "../common/dom.js";
import { count, toResolution } from "../common/format.js";
import { intervalBars, intervalText, liveTable, resolutionOf } from "../common/tables.js";

const GUARDRAILS = {
  clear: ["clear", "good"],
  open: ["not known yet", "warning"],
  breached: ["broken", "bad"],
};

/** How an arm stands with a guardrail, or undefined if it has none. */
export const guardrailBadge = ({ guardrail }) =>
  guardrail ? badge(...GUARDRAILS[guardrail]) : undefined;

/** `reward` has a `type`, and may have a `low`. */
export const measureOf = ({ type, low }) => (type === "real" || low < 0 ? "difference" : "lift");

export const meanFormat = (arms, type) =>
  toResolution(resolutionOf(arms), type === "binary" ? "percent" : "decimal");

/** An arm's, in the shape of a mean with its interval. */
export function effectOf(arm, measure) {
  const { estimate, lower, upper } = arm?.[measure] ?? {};
  return { mean: estimate ?? null, lower, upper };
}

export function effectFormat(effects, measure) {
  const resolution = resolutionOf(effects);
  return measure === "lift"
    ? toResolution(Math.min(resolution, 0.09), "percent", "exceptZero")
    : toResolution(resolution, "decimal", "exceptZero");
}

/** Returns a function that gives an arm's three cells, on one scale for all of `arms`. */
export function effectCells(arms, measure) {
  const effects = arms.map((arm) => effectOf(arm, measure));
  const [bar, format] = [intervalBars(effects, 0), effectFormat(effects, measure)];
  return (arm, isControl) => {
    const effect = effectOf(arm, measure);
    const bounds = isControl ? "the control" : intervalText(effect, format);
    return [
      h("td.number.effect", isControl ? "" : format(effect.mean)),
      h("td.drawing", bar(effect)),
      h("td.number.bounds", bounds),
    ];
  };
}

/** `show(rows, reward)` takes rows of `{titles, arm, isControl, status}`. `arm` has its figures. */
export function liftTable(label, titles, hasStatus) {
  const columns = [
    ...titles.map((title) => h("th", title)),
    h("th.number.optional", "Counted"),
    h("th.number", "Mean"),
    h("th.number", "Change"),
    h("th.drawing"),
    h("th.number", "Interval"),
    hasStatus && h("th", "Guardrail"),
  ];
  const { node, show } = liveTable(label, columns);
  node.classList.add("lifts");
  return {
    node,
    show(rows, reward, measure = measureOf(reward)) {
      const arms = rows.map(({ arm }) => arm);
      const [format, effect] = [meanFormat(arms, reward.type), effectCells(arms, measure)];
      show(rows, ({ titles, arm, isControl, status }) => [
        ...titles.map((title) => h("td.name", title)),
        h("td.number.optional", count(arm.observed)),
        h("td.number", format(arm.mean)),
        ...effect(arm, isControl),
        hasStatus && h("td", status),
      ]);
    },
  };
}
