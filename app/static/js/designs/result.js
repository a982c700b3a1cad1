// A design: its certificate, its runs and its prediction variance.

import { chart } from "../common/charts.js";
import { button, card, figures, h, saveFile } from "../common/dom.js";
import { boundPercent, count, exactPercent, number, percent, plural } from "../common/format.js";
import { pagedTable } from "../common/tables.js";
import { armColumns } from "./arm-columns.js";
import { varianceFigure } from "./variance.js";

const STATUSES = {
  optimal: "Certified",
  time_limit: "Stopped at the time limit",
  inaccurate: "Not fully converged",
};

/** Fills `parent`, and moves the focus there. The chart lasts until `signal` aborts. */
export async function showDesign(parent, design, signal) {
  const variance = chart(
    "Prediction variance over the candidates, from the lowest to the highest",
    signal,
  );
  const proof = certificate(design);
  parent.replaceChildren(
    proof,
    runs(design),
    card("Prediction variance", varianceNote(design), variance.node),
  );
  proof.focus();
  await variance.draw(() => varianceFigure(design));
}

function certificate({
  criterion,
  status,
  efficiency,
  allocation,
  arm_count: arms,
  rank,
  sigma,
  delta,
}) {
  const badge = h(
    status === "optimal" ? "span.badge.good" : "span.badge.warning",
    STATUSES[status],
  );
  const sentence =
    `These ${plural(allocation.total, "run")} are proven at least ${boundPercent(allocation.efficiency, 1)} ` +
    `as efficient as the best possible design, by the ${criterion} criterion.`;
  const totals = figures([
    ["Candidates", count(arms), `spanning ${plural(rank, "dimension")}`],
    ["Ideal shares", `≥ ${boundPercent(efficiency, 4)}`, "efficient, before rounding"],
    [
      "Error bound",
      `± ${number(allocation.error_bound)}`,
      `at ${exactPercent(1 - delta)}, if the noise σ is ${number(sigma)}`,
    ],
  ]);
  const broken = (allocation.broken_constraints ?? []).map(({ index, value }) =>
    h(
      "p.error",
      `Rounding up breaks constraints[${index}], whose sum is ${number(value)}. Exact rounding obeys it.`,
    ),
  );
  const lead = h("div.lead", badge, h("p.verdict", sentence));
  return h(
    "section.card.stack",
    { tabIndex: -1, ariaLabel: "Certificate" },
    lead,
    h("dl.figures", totals),
    broken,
  );
}

function runs({ support, run_sheet: sheet }) {
  const pulled = support.filter((arm) => arm.pulls);
  const arm = armColumns(pulled[0]);
  const columns = [...arm.headers, h("th.number", "Runs"), h("th.number", "Ideal share")];
  const cells = (row) => [
    ...arm.cells(row),
    h("td.number", count(row.pulls)),
    h("td.number.muted", percent(row.weight)),
  ];
  const download = button("button.primary", "Download run sheet", () =>
    saveFile("runs.csv", new Blob([sheet], { type: "text/csv" })),
  );
  const note = h("p.hint", "The sheet has them in random order, with a column for your results.");
  const header = h("header.heading", h("div", h("h2", "Runs"), note), download);
  return h("section.card.stack.compact", header, pagedTable("Runs", columns, pulled, cells));
}

function varianceNote({ prediction_variance: percentiles }) {
  const note =
    "How uncertain each candidate's prediction will be, times runs / σ². Lower and flatter is better.";
  return percentiles.includes(null)
    ? `${note} Where the line ends, these runs cannot predict.`
    : note;
}
