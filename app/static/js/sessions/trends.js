// The charts of the lift, of the traffic split and of the rates, over time.

import { sessionPath } from "../common/api.js";
import { chart, plainLabel, themed, wholeTicks } from "../common/charts.js";
import { h, setChildren, setText } from "../common/dom.js";
import { radios } from "../common/forms.js";
import { featured } from "./advice.js";
import { settled, splits, withTraffic } from "./history.js";
import { liftFigure, liftPoints } from "./lift-chart.js";
import { measureOf } from "./lifts.js";
import { coloursOf, OTHERS } from "./series.js";

const AXES = { time: "By time", traffic: "By traffic" };
const HOUR = 3_600_000;

export function trends(name, signal) {
  let report, names, points, series, isAxisChosen;
  const lift = chart("The lift over time, with its interval", signal);
  const split = chart("Each arm's share of the traffic over time", signal);
  const rates = chart("Each arm's mean reward over time", signal);
  const axis = radios("toggle", "Horizontal axis", AXES, () => {
    isAxisChosen = true;
    draw();
  });
  const [legend, ratesTitle, note] = [h("ul.legend"), h("h3"), h("p.hint")];
  const pair = h(
    "div.pair",
    h("div", h("h3", "Traffic split"), split.node),
    h("div", ratesTitle, rates.node),
  );
  const charts = h("div.stack", pair, legend);
  const header = h("header.heading", h("h2", "Over time"), axis);
  const node = h("section.card.stack", { hidden: true }, header, note, charts);
  const liftNode = h("div", { hidden: true }, lift.node);

  function drawLift() {
    const [arm, measure] = [featured(report)?.arm, measureOf(report.reward)];
    const position = (point) => positions([point], axis.value)[0];
    const drawn = liftPoints(points, names.indexOf(arm), measure, position);
    liftNode.hidden = drawn.length < 2;
    if (liftNode.hidden) return undefined;
    const colour = coloursOf(report.arms).get(arm) ?? OTHERS;
    const title = { text: axis.value === "time" ? "" : "Decisions", standoff: 8 };
    const x = { ...horizontal(points, axis.value), title };
    return lift.draw(() => liftFigure(drawn, arm, colour, measure, x));
  }

  function draw() {
    const isRate = report.reward.type === "binary";
    setText(ratesTitle, isRate ? "Rate so far" : "Mean reward so far");
    return Promise.all([
      drawLift(),
      split.draw(() => splitFigure(points, series, axis.value)),
      rates.draw(() => ratesFigure(points, series, axis.value, isRate)),
    ]);
  }

  async function load(latest, get) {
    const history = await get(sessionPath(name, "history"));
    [report, names, points] = [latest, history.arms, withTraffic(history.snapshots)];
    series = seriesOf(report.arms, names);
    const obstacle = obstacleTo(points, names);
    node.hidden = !report.decisions && !report.arms.some((arm) => arm.observed);
    setText(note, obstacle);
    note.hidden = !obstacle;
    charts.hidden = axis.hidden = liftNode.hidden = Boolean(obstacle);
    if (obstacle) return;
    const age = new Date(points.at(-1).time) - new Date(points[0].time);
    if (!isAxisChosen) axis.value = age > HOUR ? "time" : "traffic";
    setChildren(legend, series.map(legendEntry));
    await draw();
  }

  const started = () => points?.find(({ total }) => total)?.time;
  return { node, liftNode, load, started };
}

function obstacleTo(points, names) {
  if (names.length > 50) return "History is kept for sessions of up to 50 active arms.";
  return points.length < 2 ? "The charts appear after a little more traffic." : "";
}

/** A series for each arm that has a colour, and one for all the rest. `arms` index `names`. */
function seriesOf(arms, names) {
  const colours = coloursOf(arms);
  const series = [...colours]
    .filter(([label]) => names.includes(label))
    .map(([label, colour]) => ({ label, colour, arms: [names.indexOf(label)] }));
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
    : { type: "linear", range, hoverformat: ",d", ...wholeTicks(range[1] - range[0]) };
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
  const means = traces.flatMap((trace) => trace.y);
  const [low, high] = [Math.min(...means), Math.max(...means)];
  const room = (high - low) / 10 || 0.05;
  const range = means.length ? [Math.max(low - room, 0), Math.min(high + room, 1)] : [0, 1];
  const y = isRate ? { tickformat: ".3~%", hoverformat: ".3p", range } : { hoverformat: ",.6~r" };
  return { traces, x: horizontal(points, axis), y };
}
