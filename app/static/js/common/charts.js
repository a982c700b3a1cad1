// Charts, drawn by plotly.js in the page's own colours.

import { Problem } from "./api.js";
import { h } from "./dom.js";

const CONFIG = { displayModeBar: false, typesetMath: false, showTips: false };
const LONGEST_LABEL = 32;
const darkMode = matchMedia("(prefers-color-scheme: dark)");
let library;

/** It is large, so only pages with a chart fetch it. */
function loadLibrary() {
  return (library ??= new Promise((resolve, reject) => {
    const onerror = () => {
      library = null;
      reject(new Problem("The charts could not be loaded."));
    };
    const onload = () => resolve(window.Plotly);
    document.head.append(h("script", { src: "static/plotly.min.js", onload, onerror }));
  }));
}

/** The present value of one of the style sheet's variables. */
export function themed(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
}

/** Plotly reads tags, entities and templates in its labels, so users' text goes through this. */
export function plainLabel(text) {
  const letters = [...text];
  const short =
    letters.length > LONGEST_LABEL ? `${letters.slice(0, LONGEST_LABEL).join("")}…` : text;
  return short.replace(/[&<>%]/g, (sign) => `&#${sign.charCodeAt(0)};`);
}

/** The traces of a line inside its interval. `points` have `x`, `mean`, `lower` and `upper`. */
export function band(points, colour, line) {
  const column = (name) => points.map((point) => point[name]);
  const edge = { x: column("x"), mode: "lines", line: { width: 0 }, hoverinfo: "skip" };
  return [
    { ...edge, y: column("lower") },
    { ...edge, y: column("upper"), fill: "tonexty", fillcolor: `${colour}29` },
    {
      x: column("x"),
      y: column("mean"),
      mode: "lines",
      line: { width: 2, color: colour },
      ...line,
    },
  ];
}

/** For an axis on which 0 is what the eye compares with. */
export const fromZero = () => ({ zeroline: true, zerolinecolor: themed("edge") });

export const titled = (text) => ({ title: { text: plainLabel(text), standoff: 8 } });

/** For an axis that counts things over this `span`, and so must have no ticks at halves. */
export const wholeTicks = (span) => (span <= 16 ? { dtick: Math.max(1, Math.ceil(span / 8)) } : {});

/** A dashed line across the chart at this height. */
export function levelLine(y) {
  const line = { width: 1, dash: "dash", color: themed("muted") };
  return { type: "line", xref: "paper", x0: 0, x1: 1, y0: y, y1: y, line };
}

/** A chart that is drawn once, and says so in its own place if it cannot be. */
export function stillChart(description, signal, figure) {
  const { node, draw } = chart(description, signal);
  draw(figure).catch((problem) => node.replaceWith(h("p.error", problem.message)));
  return node;
}

/**
 * `draw(figure)` takes a function that gives `{traces, x, y, ...layout}`, and calls it again when
 * the size or the theme changes. The chart is freed when `signal` aborts.
 */
export function chart(description, signal) {
  const node = h("div.chart", { role: "img", ariaLabel: description });
  let latest;

  async function draw(figure = latest) {
    latest = figure;
    if (!latest) return;
    const plotly = await loadLibrary();
    if (signal.aborted || !node.clientWidth) return;
    const { traces, ...layout } = latest();
    await plotly.react(node, traces, styled(node, layout), CONFIG);
  }

  const redraw = () => window.Plotly && draw();
  const sizes = new ResizeObserver(redraw);
  sizes.observe(node);
  darkMode.addEventListener("change", redraw, { signal });
  signal.addEventListener("abort", () => {
    sizes.disconnect();
    window.Plotly?.purge(node);
  });
  return { node, draw };
}

function styled(node, { x, y, ...layout }) {
  const font = { family: themed("font"), size: 12, color: themed("muted") };
  const axis = {
    fixedrange: true,
    automargin: true,
    zeroline: false,
    ticklabelstandoff: 6,
    // Raised exponents come with inline styles, which the page forbids.
    exponentformat: "e",
    minexponent: 6,
    separatethousands: true,
  };
  const spike = { spikecolor: themed("muted"), spikethickness: -2, spikedash: "solid" };
  return {
    width: node.clientWidth,
    height: node.clientHeight,
    margin: { t: 8, r: 20, b: 40, l: 44 },
    paper_bgcolor: themed("surface"),
    plot_bgcolor: themed("surface"),
    font,
    showlegend: false,
    dragmode: false,
    hovermode: "x unified",
    hoverdistance: -1,
    hoverlabel: {
      bgcolor: themed("surface"),
      bordercolor: themed("line"),
      font: { ...font, color: themed("text") },
      namelength: -1,
    },
    xaxis: {
      ...axis,
      ...spike,
      showgrid: false,
      nticks: Math.round(node.clientWidth / 85),
      tickangle: 0,
      ...x,
    },
    yaxis: { ...axis, gridcolor: themed("line"), nticks: 6, ...y },
    ...layout,
  };
}
