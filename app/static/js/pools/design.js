// A pool's design: its weights and pulls, the proof that they are optimal, and the command.

import { armColumns, hasNames } from "../common/arm-columns.js";
import { levelLine, plainLabel, stillChart, themed, titled, wholeTicks } from "../common/charts.js";
import { snippet } from "../common/curl.js";
import { card, figures, h } from "../common/dom.js";
import { boundPercent, count, exactPercent, number, percent, plural } from "../common/format.js";
import { actionButton, errorLine } from "../common/forms.js";
import { meterCell, pagedTable } from "../common/tables.js";
import { reworded } from "../common/wording.js";
import { statusBadge } from "../studies/quality.js";

const PREDICTION =
  "An arm's variance is that of its prediction, xᵀM⁻¹x, and the bound is the number of independent columns (Kiefer and Wolfowitz).";
const MEANINGS = {
  D: PREDICTION,
  G: PREDICTION,
  A: "An arm's variance is the part of the coefficients' total variance that it could reduce, xᵀM⁻²x, and the bound is that total.",
  E: "An arm's variance is measured in the worst directions, and the bound is the variance in those directions.",
};
const MOST_NAMED_TICKS = 12;
const ROUNDED_UP = "An arm's pulls are the budget S times its weight λ, rounded up.";

/** `download()` saves the run sheet. The chart lasts until `signal` aborts. */
export function designCards(design, command, download, signal) {
  const support = new Map(design.support.map((arm) => [arm.index, arm]));
  const arms = design.sensitivity.arms.map((arm) => ({
    weight: 0,
    pulls: 0,
    ...arm,
    ...support.get(arm.index),
  }));
  const naming = armColumns(arms, hasNames(design.read_as), "Arm");
  return [
    summaryCard(design, download),
    card(
      "Weights and pulls",
      design.allocation?.rounding === "ceil" && ROUNDED_UP,
      armsTable(design, arms, naming),
    ),
    proofCard(design, arms, naming, signal),
    card("The same from a shell", undefined, snippet(command)),
  ];
}

function summaryCard(design, download) {
  const { allocation, support, arm_count: armCount, efficiency, delta, notes = [] } = design;
  const used = support.filter(({ weight, pulls }) => (allocation ? pulls : weight)).length;
  const headline = `Use ${count(used)} of the ${plural(armCount, "arm")}.`;
  const shown = [
    ["Efficiency of the weights", boundPercent(efficiency, 4), "of the best possible, at least"],
  ];
  if (allocation) {
    const { total, budget, error_bound: errorBound } = allocation;
    const rounded = total > budget ? `${count(budget)}, each share rounded up` : "the whole budget";
    shown.push(
      [
        "Pulls",
        count(total),
        `${rounded}; at least ${boundPercent(allocation.efficiency, 1)} efficient`,
      ],
      [
        "Largest error",
        `± ${number(errorBound)} σ`,
        `of any prediction, with ${exactPercent(1 - delta)} chance; σ is one pull's noise`,
      ],
    );
  }
  const error = errorLine();
  return h(
    "section.card.stack",
    { tabIndex: -1, ariaLabel: "The design" },
    h("div.lead", h("h2.headline", headline), statusBadge(design.status, "Proven optimal")),
    notes.map((note) => h("p.hint", reworded(note))),
    h("dl.figures", figures(shown)),
    allocation &&
      h("div.buttons", actionButton("button", "Download the run sheet", error, download)),
    error,
  );
}

function armsTable({ allocation }, arms, naming) {
  const rows = arms.toSorted((a, b) => Boolean(b.weight || b.pulls) - Boolean(a.weight || a.pulls));
  const heaviest = Math.max(...arms.map(({ weight }) => weight));
  const columns = [
    ...naming.headers,
    h("th.drawing"),
    h("th.number", "Weight λ"),
    allocation && h("th.number", allocation.rounding === "ceil" ? "Pulls ⌈Sλ⌉" : "Pulls"),
    h("th.number", "Variance"),
  ];
  const node = pagedTable("Weights", columns, rows, (arm) => [
    ...naming.cells(arm),
    meterCell(arm.weight / heaviest),
    h("td.number", arm.weight ? percent(arm.weight) : "–"),
    allocation && h("td.number.effect", arm.pulls ? count(arm.pulls) : "–"),
    h("td.number.muted", number(arm.variance)),
  ]);
  node.classList.add("weights");
  return node;
}

function proofCard({ criterion, sensitivity, arm_count: armCount }, arms, naming, signal) {
  const { bound } = sensitivity;
  const rule = `Weights are optimal exactly when no arm's variance is above the dashed bound, ${number(bound)}. The arms that have weight, in blue, then lie on it.`;
  const part =
    arms.length < armCount &&
    `These are the ${count(arms.length)} highest of ${plural(armCount, "arm")}.`;
  const plot = stillChart("Each arm's variance against the bound", signal, () =>
    proofFigure(arms, bound, naming),
  );
  return card(
    "The proof",
    rule,
    plot,
    h("p.hint", [MEANINGS[criterion], part].filter(Boolean).join(" ")),
  );
}

function proofFigure(arms, bound, { nameOf }) {
  const isFew = arms.length <= MOST_NAMED_TICKS;
  const trace = (hasWeight, colour, size) => {
    const own = arms.filter(({ weight }) => weight > 0 === hasWeight);
    return {
      x: own.map(({ index }) => index),
      y: own.map(({ variance }) => variance),
      text: own.map((arm) => plainLabel(nameOf(arm))),
      mode: "markers",
      marker: { size, color: themed(colour) },
      cliponaxis: false,
      hovertemplate: "%{text}: %{y:.4~g}<extra></extra>",
    };
  };
  const named = {
    tickvals: arms.map(({ index }) => index),
    ticktext: arms.map((arm) => plainLabel(nameOf(arm))),
    tickangle: "auto",
  };
  return {
    traces: [trace(false, "series-other", arms.length > 200 ? 4 : 8), trace(true, "series-0", 9)],
    hovermode: "closest",
    x: isFew ? named : { ...titled("Arm, in the pool's order"), ...wholeTicks(arms.length) },
    y: { range: [0, 1.12 * Math.max(bound, ...arms.map(({ variance }) => variance))] },
    shapes: [levelLine(bound)],
  };
}
