// An analysis: the best settings, which factors matter, and whether the model fits.

import { armColumns, hasNames } from "../common/arm-columns.js";
import { card, figures, h } from "../common/dom.js";
import { exactPercent, number, toResolution, wholePercent } from "../common/format.js";
import { folded, radios } from "../common/forms.js";
import { intervalText, pagedTable, resolutionOf } from "../common/tables.js";
import { reworded } from "../common/wording.js";
import { effectsPlot, residualsPlot, responsePlots } from "./plots.js";
import { termLabel, whatMatters } from "./terms.js";

const MOST_PLOTTED_RUNS = 5000;
const BEST_LISTED = 10;

/**
 * `show(analysis, note)` takes an estimate of one response or of several, or null. `isNamed()` is
 * whether the candidates have names, for an analysis that does not say so itself.
 */
export function findingsView(signal, isNamed = () => false) {
  let shownFor, response;
  let showing = new AbortController();
  const node = h("div.stack");

  function render(analysis, note) {
    showing.abort();
    showing = new AbortController();
    node.replaceChildren(...[note].filter(Boolean));
    if (!analysis) return;
    const estimates = analysis.responses ?? { [analysis.response]: analysis };
    const names = Object.keys(estimates);
    if (!names.includes(response)) [response] = names;
    const labels = Object.fromEntries(names.map((name) => [name, name]));
    const choice = radios("toggle", "Result", labels, () => {
      response = choice.value;
      render(analysis, note);
      node.querySelector(":checked").focus();
    });
    choice.value = response;
    const named =
      isNamed() || (hasNames(estimates[response].read_as) && Boolean(analysis.best?.row));
    const cards = detailCards(
      estimates[response],
      named,
      AbortSignal.any([signal, showing.signal]),
    );
    node.append(
      bestCard(analysis, estimates, named),
      ...(names.length > 1 ? [choice] : []),
      ...cards,
    );
  }

  function show(analysis, note) {
    const content = JSON.stringify([analysis, note?.textContent]);
    if (content !== shownFor) render(analysis, note);
    shownFor = content;
  }

  return { node, show };
}

const wanted = ({ goal, response }) =>
  ({ max: `the highest ${response}`, min: `the lowest ${response}` })[goal] ??
  `${response} at ${goal}`;

/** A level as text, to about a thousandth of the factor's range. */
export function settingText(level, { low, high } = {}) {
  if (!(high > low) || String(level).length < 7) return String(level);
  return String(
    Number(level.toFixed(Math.min(Math.max(2 - Math.floor(Math.log10(high - low)), 0), 100))),
  );
}

// Factors are typed only into a new study, so no advice here may point to that field.
const NOT_HERE = { factors: null };

function bestCard({ best, responses }, estimates, isNamed) {
  // With several results, a note that is not true of all says which it is about.
  const [all, about] = [Object.values(estimates), new Map()];
  for (const { response, reason, notes = [] } of all) {
    for (const text of [reason, ...notes].filter(Boolean))
      about.set(text, [...(about.get(text) ?? []), response]);
  }
  const notes = [...about].map(([text, names]) =>
    h("p.hint", names.length < all.length && `${names.join(", ")}: `, reworded(text, NOT_HERE)),
  );
  if (!best) return card("Best settings", "These runs do not show which are best.", notes);
  const { hasName, nameOf } = armColumns([best], isNamed);
  const settings = Object.entries(best.settings ?? {}).map(([name, level]) => [
    name,
    settingText(level, all[0].factors?.[name]),
  ]);
  if (hasName) settings.unshift(["Candidate", nameOf(best)]);
  const predicted = all.map(({ response, delta }) => {
    const of = (name) => (responses ? best[name][response] : best[name]);
    const interval = { lower: of("lower"), upper: of("upper") };
    const format = toResolution(resolutionOf([interval]));
    const note = `${exactPercent(1 - delta)} interval: ${intervalText(interval, format)}`;
    return [`Predicted ${response}`, format(of("mean")), note];
  });
  const note = `For ${all.map(wanted).join(" and ")}, within what was run.`;
  const shown = h("dl.figures.best", figures([...settings, ...predicted]));
  return Object.assign(card("Best settings", note, shown, notes), { ariaLabel: "Best settings" });
}

function effectsCard(estimate, signal) {
  const { columns, model } = estimate;
  const scale =
    model && columns.includes("intercept") && estimate.family === "gaussian"
      ? "A number's effect is its slope in the middle, over half its range, and ² is its curvature. A category's is from the average."
      : "These are the model's coefficients.";
  return card(
    "Which factors matter",
    undefined,
    h(
      "div.field",
      whatMatters(estimate).map(({ kind, text }) =>
        h(kind === "sure" ? "p.verdict" : "p.muted", text),
      ),
    ),
    // A mixture's coefficients are for pure ingredients, which may be far from any run.
    !estimate.terms.some(({ term }) => term.includes(" + ")) && [
      effectsPlot(estimate, signal),
      h("p.hint", scale),
    ],
    folded("The figures", termsTable(estimate), coefficientsTable(estimate)),
  );
}

function fitCard(estimate, signal) {
  return card(
    "Does the model fit?",
    undefined,
    h("p", fitText(estimate)),
    estimate.fitted.length <= MOST_PLOTTED_RUNS && residualsPlot(estimate, signal),
    h("p.hint", "Each dot is what a run missed the model by. They should show no pattern."),
  );
}

function detailCards(estimate, isNamed, signal) {
  const { profiles } = estimate;
  const response = card(
    `How ${estimate.response} responds`,
    profiles &&
      `Along each factor, from the best settings for ${estimate.response}, which the orange dot marks.`,
    profiles && responsePlots(estimate, signal),
    folded("The best candidates", predictionsTable(estimate, isNamed)),
  );
  // A search's fit has no terms, and follows its runs so closely that the residuals say nothing.
  if (!estimate.terms.length && !estimate.coefficients.length) return [response];
  const fit = fitCard(estimate, signal);
  return [
    response,
    estimate.terms.length ? h("div.pair.even", effectsCard(estimate, signal), fit) : fit,
  ];
}

function fitText({
  r_squared: explained,
  sigma,
  block_sigma: blockSigma,
  lack_of_fit: misfit,
  delta,
  outliers,
  transform,
}) {
  const scale = transform === "none" ? "" : ` on the ${transform} scale`;
  const rough = (figure) => `about ${number(Number(figure.toPrecision(2)))}${scale}`;
  const sentences = [
    explained !== null &&
      `It explains ${explained > 0.99 ? "over 99%" : wholePercent(explained)} of the variation.`,
    sigma !== null && `One run varies by ${rough(sigma)}.`,
    blockSigma && `Blocks vary by ${rough(blockSigma)}.`,
    misfit?.p_value < delta && "It misses something: repeated runs agree better than it does.",
    outliers.length > 0 && `Too far off for chance: ${outliers.map(({ run }) => run).join(", ")}.`,
  ];
  return sentences.filter(Boolean).join(" ");
}

const pText = (p) => (p === null ? "–" : p < 0.001 ? "< 0.001" : p.toFixed(3));

function termsTable({ terms }) {
  const columns = [h("th", "Term"), h("th.number", "F"), h("th.number", "p")];
  return pagedTable("Terms", columns, terms, ({ term, f, p_value: p }) => [
    h("td.name", termLabel(term)),
    h("td.number", number(f)),
    h("td.number", pText(p)),
  ]);
}

function intervalTable(label, headers, rows, cellsOf) {
  const format = toResolution(resolutionOf(rows));
  const columns = [...headers, h("th.number", "Estimate"), h("th.number", "Interval")];
  return pagedTable(label, columns, rows, (row) => [
    ...cellsOf(row),
    h("td.number", format(row.mean ?? row.estimate)),
    h("td.number.muted", intervalText(row, format)),
  ]);
}

const coefficientsTable = ({ coefficients }) =>
  intervalTable("Effects", [h("th", "Effect")], coefficients, ({ name }) => [
    h("td.name", termLabel(name)),
  ]);

function predictionsTable({ predictions }, isNamed) {
  const rows = predictions.filter((row) => !row.extrapolated).slice(0, BEST_LISTED);
  const arm = armColumns(predictions, isNamed);
  return intervalTable("The best candidates", arm.headers, rows, arm.cells);
}
