// An estimate's plots: its effects, the response along each factor, and the residuals.

import { band, fromZero, plainLabel, stillChart, themed, titled } from "../common/charts.js";
import { h } from "../common/dom.js";
import { evidence, termLabel } from "./terms.js";

const MOST_EFFECTS = 20;
const MOST_PROFILES = 12;
const HOVER = ",.4~r";

/** Plotly takes an interval as its two distances from the mean. */
const errorBars = (rows, color) => ({
  array: rows.map(({ mean, upper }) => (upper ?? mean) - mean),
  arrayminus: rows.map(({ mean, lower }) => mean - (lower ?? mean)),
  color,
  thickness: 2,
  width: 0,
});

export function effectsPlot(estimate, signal) {
  const effects = estimate.coefficients
    .filter(({ name, estimate: mean }) => name !== "intercept" && mean !== null)
    .map((row) => ({ ...row, mean: row.estimate }))
    .sort((a, b) => Math.abs(b.mean) - Math.abs(a.mean))
    .slice(0, MOST_EFFECTS);
  const trace = (matters) => {
    const rows = effects.filter(
      (row) => ["sure", "likely"].includes(evidence(row, estimate)) === matters,
    );
    const color = themed(matters ? "series-0" : "series-other");
    return {
      x: rows.map(({ mean }) => mean),
      y: rows.map((row) => effects.indexOf(row)),
      error_x: errorBars(rows, color),
      mode: "markers",
      marker: { size: 9, color },
      hovertemplate: `%{x:${HOVER}}<extra></extra>`,
    };
  };
  const node = stillChart("Each effect, with its interval", signal, () => ({
    traces: [trace(true), trace(false)],
    hovermode: "closest",
    x: { ...fromZero(), rangemode: "tozero" },
    y: {
      tickvals: [...effects.keys()],
      ticktext: effects.map(({ name }) => plainLabel(termLabel(name))),
      range: [effects.length - 0.5, -0.5],
    },
  }));
  node.style.height = `${Math.max(3 + 1.6 * effects.length, 9)}rem`;
  return node;
}

export function responsePlots({ profiles, best, response }, signal) {
  const shown = Object.entries(profiles)
    .filter(([, points]) => points.length)
    .slice(0, MOST_PROFILES);
  const ends = shown.flatMap(([, points]) =>
    points.flatMap(({ mean, lower, upper }) => [lower ?? mean, upper ?? mean]),
  );
  const known = ends.filter((end) => end !== null);
  const [low, high] = [Math.min(...known), Math.max(...known)];
  const y = { range: [low - (high - low) / 20, high + (high - low) / 20], hoverformat: HOVER };
  const plots = shown.map(([factor, points]) =>
    stillChart(`${response} along ${factor}`, signal, () => profileFigure(factor, points, best, y)),
  );
  return h("div.multiples", plots);
}

function profileFigure(factor, points, best, y) {
  const color = themed("series-0");
  const isCurve = points.length > 5 && points.every(({ level }) => typeof level === "number");
  const chosen = best.settings[factor];
  const rows = points.map((point, place) => ({ ...point, x: isCurve ? point.level : place }));
  const dots = {
    x: rows.map(({ x }) => x),
    y: rows.map(({ mean }) => mean),
    error_y: errorBars(rows, color),
    mode: "markers",
    marker: { size: 8, color },
    name: "",
  };
  const mark = {
    x: [isCurve ? chosen : points.findIndex(({ level }) => level === chosen)],
    y: [best.mean],
    mode: "markers",
    marker: { size: 11, color: themed("series-1") },
    cliponaxis: false,
    hoverinfo: "skip",
  };
  const ticks = {
    tickvals: dots.x,
    ticktext: points.map(({ level }) => plainLabel(String(level))),
    range: [-0.5, points.length - 0.5],
    tickangle: "auto",
  };
  return {
    traces: [...(isCurve ? band(rows, color, { name: "" }) : [dots]), mark],
    x: { ...titled(factor), ...(isCurve ? { nticks: 5 } : ticks) },
    y,
  };
}

export function residualsPlot({ fitted, residuals, response }, signal) {
  const trace = () => ({
    x: fitted,
    y: residuals,
    text: fitted.map((_, place) => `run ${place + 1}`),
    mode: "markers",
    marker: { size: 8, color: themed("series-0"), opacity: 0.75 },
    hovertemplate: `%{text}: %{y:${HOVER}}<extra></extra>`,
  });
  return stillChart("Residuals against the fitted values", signal, () => ({
    traces: [trace()],
    hovermode: "closest",
    x: titled(`Fitted ${response}`),
    y: fromZero(),
  }));
}
