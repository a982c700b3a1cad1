// The charts of the traffic split and of the rates, over time.

import { sessionPath } from "../common/api.js";
import { chart, plainLabel, themed } from "../common/charts.js";
import { h, setChildren, setText } from "../common/dom.js";
import { toggle } from "../common/forms.js";
import { settled, splits, withTraffic } from "./history.js";
import { coloursOf, OTHERS } from "./series.js";

export function trends(name, signal) {
  let loadedFor, points, series, isRate;
  const split = chart("Each arm's share of the traffic over time", signal);
  const rates = chart("Each arm's mean reward over time", signal);
  const axis = toggle("Horizontal axis", { time: "By time", traffic: "By traffic" }, () => draw());
  const [legend, ratesTitle, note] = [h("ul.legend"), h("h3"), h("p.hint")];
  const pair = h(
    "div.pair",
    h("div", h("h3", "Traffic split"), split.node),
    h("div", ratesTitle, rates.node),
  );
  const charts = h("div.stack", pair, legend);
  const header = h("header.heading", h("h2", "Over time"), axis);
  const node = h("section.card.stack", { hidden: true }, header, note, charts);

  function draw() {
    return Promise.all([
      split.draw(() => splitFigure(points, series, axis.value)),
      rates.draw(() => ratesFigure(points, series, axis.value, isRate)),
    ]);
  }

  async function update(report, get) {
    const totals = JSON.stringify(
      report.arms.map((arm) => [arm.arm, arm.pulls, arm.observed, arm.mean]),
    );
    if (totals === loadedFor) return;
    const history = await get(sessionPath(name, "history"));
    points = withTraffic(history.snapshots);
    series = seriesOf(report.arms);
    isRate = report.reward.type === "binary";
    const obstacle = obstacleTo(points, report.arms);
    node.hidden = !report.decisions && !report.arms.some((arm) => arm.observed);
    setText(note, obstacle);
    note.hidden = !obstacle;
    charts.hidden = axis.hidden = Boolean(obstacle);
    setText(ratesTitle, isRate ? "Rate so far" : "Mean reward so far");
    setChildren(legend, ...series.map(legendEntry));
    if (!obstacle) await draw();
    loadedFor = totals;
  }

  return { node, update };
}

function obstacleTo(points, arms) {
  if (arms.length > 50) return "History is kept for sessions of up to 50 arms.";
  return points.length < 2 ? "The charts appear after a little more traffic." : "";
}

/** A series for each arm that has a colour, and one for all the rest. `arms` are their indices. */
function seriesOf(arms) {
  const colours = coloursOf(arms);
  const names = arms.map((arm) => arm.arm);
  const series = [...colours].map(([label, colour]) => ({
    label,
    colour,
    arms: [names.indexOf(label)],
  }));
  const rest = [...names.keys()].filter((arm) => !colours.has(names[arm]));
  const label = rest.length === 1 ? names[rest[0]] : `${rest.length} other arms`;
  return rest.length ? [...series, { label, colour: OTHERS, arms: rest }] : series;
}

function legendEntry({ label, colour }) {
  const entry = h("li", h("span.swatch"), h("bdi", label));
  entry.style.setProperty("--series", `var(--${colour})`);
  return entry;
}

/** Plotly shows a Date in the reader's time zone, and a string as it stands. */
const positions = (points, axis) =>
  points.map((point) => (axis === "time" ? new Date(point.time) : point.total));

function horizontal(points, axis) {
  const range = positions([points[0], points.at(-1)], axis);
  return axis === "time"
    ? { type: "date", range, hoverformat: "%b %-d, %H:%M:%S" }
    : { type: "linear", range, hoverformat: ",d" };
}

function splitFigure(points, series, axis) {
  const steps = splits(points);
  const traces = series.map(({ label, colour, arms }) => ({
    name: plainLabel(label),
    x: positions(steps, axis),
    y: steps.map(({ shares }) => arms.reduce((sum, arm) => sum + (shares[arm] ?? 0), 0)),
    mode: "lines",
    stackgroup: "all",
    fillcolor: `${themed(colour)}b8`,
    line: { width: 1, color: themed(colour) },
  }));
  return {
    traces,
    x: horizontal(points, axis),
    y: { range: [0, 1], tickformat: ".0%", hoverformat: ".1%" },
  };
}

function ratesFigure(points, series, axis, isRate) {
  const traces = series
    .filter(({ arms }) => arms.length === 1)
    .map(({ label, colour, arms: [arm] }) => {
      const drawn = settled(points, arm);
      return {
        name: plainLabel(label),
        x: positions(drawn, axis),
        y: drawn.map((point) => point.means[arm]),
        mode: drawn.length > 1 ? "lines" : "markers",
        line: { width: 2, color: themed(colour) },
        cliponaxis: false,
      };
    });
  const y = isRate
    ? { tickformat: ".3~%", hoverformat: ".3p", rangemode: "nonnegative" }
    : { hoverformat: ",.6~r" };
  return { traces, x: horizontal(points, axis), y };
}
