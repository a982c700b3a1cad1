// The lift in other terms: of each metric, in each segment, and of each factor's levels.

import { sessionPath } from "../common/api.js";
import { badge, card, h, keyedList, setText } from "../common/dom.js";
import { exactPercent, number } from "../common/format.js";
import { askingStep, metricStep } from "./first-steps.js";
import { liftTable } from "./lifts.js";

const STATUSES = {
  clear: ["clear", "good"],
  open: ["not known yet", "warning"],
  breached: ["broken", "bad"],
};

const activeIn = (report) => {
  const names = new Set(report.arms.filter((arm) => arm.active).map(({ arm }) => arm));
  return ({ arm }) => names.has(arm) || arm === report.control;
};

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
      setText(rule, ruleOf(metric));
      help.hidden = !report.decisions || metric.arms.some((arm) => arm.sum);
      const text = "No such event has been counted. If there were some, send each like this:";
      if (!help.hidden && !help.firstChild) help.append(metricStep(report, name, text));
      const rows = metric.arms.filter(activeIn(report)).map((arm) => ({
        titles: [arm.arm],
        arm,
        isControl: arm.arm === report.control,
        status: arm.guardrail && badge(...STATUSES[arm.guardrail]),
      }));
      table.show(rows, metric);
    },
  };
}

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
  const help = h("div");
  const note = "These intervals hold together, so one that leaves out 0 can be believed.";
  const node = Object.assign(card("Segments", note, table.node, help), { hidden: true });

  async function load(report, get) {
    if (!Object.values(report.attributes).includes("category")) return;
    const { control, segments } = await get(sessionPath(name, "segments"));
    const isRival = (arm) => arm.observed && arm.arm !== control;
    const rows = Object.entries(segments).flatMap(([attribute, categories]) =>
      Object.entries(categories).flatMap(([category, { arms }]) =>
        arms
          .filter(activeIn(report))
          .filter(isRival)
          .map((arm) => ({ titles: [`${attribute}: ${category}`, arm.arm], arm })),
      ),
    );
    node.hidden = !rows.length;
    help.hidden = rows.some(({ titles }) => !titles[0].endsWith(": (missing)"));
    const text = "No visitor has come with a segment. Send it when you ask for an arm:";
    if (!help.hidden && !help.firstChild) help.append(askingStep(report, text));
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
