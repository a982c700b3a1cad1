// The lift in other terms: of each metric, in each segment, and of each factor's levels.

import { sessionPath } from "../common/api.js";
import { badge, card, h, keyedList, setText } from "../common/dom.js";
import { duration, exactPercent, number, plural } from "../common/format.js";
import { metricStep, segmentsHint } from "./first-steps.js";
import { guardrailBadge, liftTable } from "./lifts.js";

const NO_CATEGORY = "(missing)";

/** Returns a function that gives an arm's name, with a badge if it is retired. */
function armTitles(report) {
  const retired = new Set(report.arms.filter((arm) => !arm.active).map(({ arm }) => arm));
  return ({ arm }) => h("span.badges", h("bdi", arm), retired.has(arm) && badge("retired"));
}

export function guardrailsCard() {
  const parts = h("div.stack");
  const show = keyedList(parts, ({ name }) => name, metricPart);
  const node = card("Guardrails", "An arm is advised only once its harm is proven small.", parts);
  return {
    node,
    update(report) {
      const metrics = Object.entries(report.metrics);
      node.hidden = !metrics.length;
      show(metrics.map(([name, metric]) => ({ name, metric, report })));
    },
  };
}

function metricPart({ name }) {
  const [rule, table] = [h("p.hint"), liftTable(`The metric ${name}`, ["Arm"], true)];
  const help = h("div");
  return {
    node: h("div.stack.tight", h("header", h("h3", name), rule), table.node, help),
    update({ metric, report }) {
      setText(rule, ruleOf(metric) + waitOf(metric));
      help.hidden = !report.decisions || metric.arms.some((arm) => arm.sum || arm.received);
      const text = "No value of it has been counted. If there were some, send each like this:";
      if (!help.hidden && !help.firstChild) help.append(metricStep(report, name, text));
      const title = armTitles(report);
      const rows = metric.arms.map((arm) => ({
        titles: [title(arm)],
        arm,
        isControl: arm.arm === report.control,
        status: guardrailBadge(arm),
      }));
      // A tolerance in per cent is judged on the lift, so that is shown where there is one.
      const isRelative = metric.tolerance !== null && metric.arms.every(({ mean }) => !(mean <= 0));
      table.show(rows, metric, isRelative ? "lift" : undefined);
    },
  };
}

const waitOf = ({ pending, window }) =>
  pending
    ? ` ${plural(pending, "decision")} will be counted once their values are final, which takes up to ${duration(window)}.`
    : "";

function ruleOf({ type, goal, tolerance, absolute_tolerance: absolute }) {
  const limits = [
    tolerance !== null && exactPercent(tolerance),
    absolute !== null &&
      (type === "binary" ? `${number(100 * absolute)} points` : number(absolute)),
  ].filter(Boolean);
  if (!limits.length) return "It is only watched.";
  return `It may ${goal === "min" ? "rise" : "fall"} by ${limits.join(" or ")}.`;
}

export function segmentsCard(name) {
  const table = liftTable("Segments", ["Segment", "Arm"]);
  const help = h("p.hint");
  const note = "These intervals hold together, so one that leaves out 0 can be believed.";
  const node = Object.assign(card("Segments", note, table.node, help), { hidden: true });

  async function load(report, get) {
    if (!Object.values(report.attributes).includes("category")) return;
    const { control, segments } = await get(sessionPath(name, "segments"));
    const title = armTitles(report);
    const rows = Object.entries(segments).flatMap(([attribute, categories]) =>
      Object.entries(categories).flatMap(([category, { arms }]) =>
        arms
          .filter((arm) => arm.observed)
          .map((arm, place) => ({
            titles: [place ? "" : `${attribute}: ${category}`, title(arm)],
            arm,
            category,
            isControl: arm.arm === control,
          })),
      ),
    );
    node.hidden = !rows.length;
    help.hidden = rows.some(({ category }) => category !== NO_CATEGORY);
    setText(help, `No visitor has come with a segment. ${segmentsHint(report)}`);
    table.show(rows, report.reward);
  }

  return { node, load };
}

export function factorsCard() {
  const table = liftTable("Factors", ["Factor", "Level"]);
  const node = card(
    "Factors",
    "Each level against the control's, all else being equal.",
    table.node,
  );
  return {
    node,
    update({ factors, reward, arms, control }) {
      node.hidden = !factors;
      const { settings } = arms.find(({ arm }) => arm === control);
      const rows = Object.entries(factors ?? {}).flatMap(([factor, { levels, winner }]) =>
        levels.map(({ level, pulls, predicted, ...effects }) => ({
          titles: [
            factor,
            h("span.badges", String(level), level === winner && badge("winner", "good")),
          ],
          arm: { observed: pulls, mean: predicted, ...effects },
          isControl: level === settings[factor],
        })),
      );
      table.show(rows, reward);
    },
  };
}
