// The figures in the table of arms, which depend on what the session has.

import { h } from "../common/dom.js";
import { count, exactPercent, number, percent } from "../common/format.js";
import { intervalBars, intervalText } from "../common/tables.js";
import { effectCells, meanFormat, measureOf } from "./lifts.js";

// Clicks are counted before the misses beside them, so the first few would read as 100%.
const FEWEST_FOR_A_MEAN = 20;

/** The `headers`, and `cellsOf(arm)`, on one scale for the arms that are `shown`. */
export function armColumns(report, shown) {
  const format = meanFormat(shown, report.reward.type);
  const isEarly = (arm) => arm.observed < FEWEST_FOR_A_MEAN && arm.pulls > 2 * arm.observed;
  const mean = (arm) => (report.reward.default !== null && isEarly(arm) ? null : arm.mean);
  const isRate = report.reward.type === "binary";
  const amount = (value) => (isRate || Math.abs(value) >= 100 ? count(value) : number(value));
  const numbers = [
    ["Traffic now", (arm) => percent(arm.share)],
    ["Decisions", (arm) => count(arm.pulls)],
    [isRate ? "Received" : "Sum received", (arm) => amount(arm.received)],
    [
      isRate ? "Counted" : "Sum counted",
      (arm) => `${amount(arm.sum)} ${isRate ? "in" : "from"} ${count(arm.observed)}`,
    ],
    [isRate ? "Rate" : "Mean", (arm) => format(mean(arm))],
    report.arms.some((arm) => arm.predicted !== null) && [
      "Predicted",
      (arm) => format(arm.predicted),
    ],
  ].filter(Boolean);

  const measure = measureOf(report.reward);
  // Where arms are compared directly, their own intervals would only seem to contradict that.
  const isCompared = report.arms.some((arm) => arm[measure]);
  const [effect, bar] = [effectCells(shown, measure), intervalBars(shown)];
  const ownCells = (arm) => [
    h("td.drawing", bar(mean(arm) === null ? {} : arm)),
    h("td.number.bounds", mean(arm) === null ? "no results yet" : intervalText(arm, format)),
  ];
  const change = measure === "lift" ? "Lift" : "Difference";
  const labels = [...numbers.map(([label]) => label), ...(isCompared ? [change] : [])];

  function cellsOf(arm) {
    const cells = [
      ...numbers.map(([, text]) => h("td.number", text(arm))),
      ...(isCompared
        ? effect(mean(arm) === null ? {} : arm, arm.arm === report.control)
        : ownCells(arm)),
    ];
    // On a narrow screen the headers are gone, and each cell shows its own.
    labels.forEach((label, place) => (cells[place].dataset.label = label));
    return cells;
  }

  const interval = h("th", { colSpan: 2 }, `${exactPercent(1 - report.alpha)} interval`);
  return { headers: [...labels.map((label) => h("th.number", label)), interval], cellsOf };
}
