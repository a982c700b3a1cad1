// A design before it is saved: how good it is, its power, and its runs.

import { armColumns } from "../common/arm-columns.js";
import { stillChart } from "../common/charts.js";
import { badge, card, h } from "../common/dom.js";
import { count } from "../common/format.js";
import { folded } from "../common/forms.js";
import { readAsTable } from "../common/table-file.js";
import { pagedTable } from "../common/tables.js";
import { reworded } from "../common/wording.js";
import { efficiencySentence, powerNodes } from "./quality.js";
import { varianceFigure } from "./variance.js";

const STATUSES = {
  optimal: ["Certified", "good"],
  best_found: ["Best found"],
  time_limit: ["Stopped at the time limit", "warning"],
  inaccurate: ["Not fully converged", "warning"],
};

/** The chart lasts until `signal` aborts. */
export function previewCards(request, design, saving, signal) {
  const { allocation, notes = [], power, read_as: readAs } = design;
  const isCut = design.status === "time_limit" && allocation.status !== "optimal";
  const status = isCut ? design.status : (allocation.status ?? design.status);
  const efficiency = allocation.exact_efficiency ?? allocation.efficiency;
  const sentence = efficiencySentence(allocation.total, efficiency);
  const summary = h(
    "section.card.stack",
    { tabIndex: -1, ariaLabel: "The design" },
    h("div.lead", h("p.verdict", sentence), badge(...STATUSES[status])),
    notes.map((note) => h("p.hint", reworded(note))),
    saving,
  );
  const cards = [
    summary,
    readAs && card("How the file was read", undefined, readAsTable(readAs)),
    power && card("Power", undefined, powerNodes(power, request)),
    card("Runs", undefined, runsTable(design), varianceFold(design, !request.variances, signal)),
  ];
  return cards.filter(Boolean);
}

function runsTable({ runs, support }) {
  const rows = runs ?? support.filter((arm) => arm.pulls);
  const arm = armColumns(rows);
  const own = Object.entries({ run: "Run", block: "Block", pulls: "Repeats" }).filter(
    ([name]) => name in rows[0],
  );
  const columns = [...own.map(([, label]) => h("th", label)), ...arm.headers];
  const cells = (row) => [
    ...own.map(([name]) => h("td.muted", count(row[name]))),
    ...arm.cells(row),
  ];
  return pagedTable("Runs", columns, rows, cells);
}

function varianceFold(design, hasEqualNoise, signal) {
  const { prediction_variance: percentiles, rank } = design;
  if (!percentiles) return undefined;
  const sentences = [
    "How uncertain the predictions will be, in units of σ²/runs. Lower and flatter is better.",
    hasEqualNoise && `No design can peak below the dashed line, at ${rank}.`,
    percentiles.includes(null) && "Where the curve ends, these runs cannot predict.",
  ];
  const node = folded("Prediction variance", h("p.hint", sentences.filter(Boolean).join(" ")));
  const description = "Prediction variance over the candidates, from the lowest to the highest";
  const draw = () =>
    node.append(stillChart(description, signal, () => varianceFigure(design, hasEqualNoise)));
  node.addEventListener("toggle", draw, { once: true });
  return node;
}
