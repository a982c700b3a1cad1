// A design before it is saved: how good it is, its power, and its runs.

import { armColumns, hasNames } from "../common/arm-columns.js";
import { stillChart } from "../common/charts.js";
import { card, h } from "../common/dom.js";
import { count } from "../common/format.js";
import { actionButton, errorLine, folded } from "../common/forms.js";
import { pagedTable } from "../common/tables.js";
import { reworded } from "../common/wording.js";
import { efficiencySentence, powerNodes, statusBadge } from "./quality.js";
import { varianceFigure } from "./variance.js";

/** `prove()`, if it is given, tries to prove the runs best. The chart lasts until `signal` aborts. */
export function previewCards(request, design, { saving, prove }, signal) {
  const { allocation, notes = [], power } = design;
  const isCut = design.status === "time_limit" && allocation.status !== "optimal";
  const status = isCut ? design.status : (allocation.status ?? design.status);
  const efficiency = allocation.exact_efficiency ?? allocation.efficiency;
  const summary = h(
    "section.card.stack",
    { tabIndex: -1, ariaLabel: "The design" },
    h(
      "div.lead",
      h("p.verdict", efficiencySentence(allocation.total, status, efficiency)),
      statusBadge(status),
    ),
    status !== "optimal" && proofNodes(request, prove),
    notes.map((note) => h("p.hint", reworded(note))),
    saving,
  );
  const cards = [
    summary,
    power && card("Power", undefined, powerNodes(power, request)),
    card("Runs", undefined, runsTable(design), varianceFold(design, !request.variances, signal)),
  ];
  return cards.filter(Boolean);
}

function proofNodes(request, prove) {
  if (request.prove)
    return h("p.hint", "The proof did not finish in its time. These runs may well be the best.");
  if (!prove)
    return h(
      "p.hint",
      "A proof needs listed levels and the criterion D, A or I, with no blocks or centre points.",
    );
  const error = errorLine();
  const hint = h("span.hint", "It searches all designs of this size, and may find a better one.");
  return [
    h("div.buttons", actionButton("button", "Try to prove them best", error, prove), hint),
    error,
  ];
}

function runsTable({ runs, support, read_as: readAs }) {
  const rows = runs ?? support.filter((arm) => arm.pulls);
  const arm = armColumns(rows, hasNames(readAs) && rows[0].arm !== undefined);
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
