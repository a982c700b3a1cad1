// The calls that a backend makes. They lead until the session has results.

import { sessionPath } from "../common/api.js";
import { curl, snippet } from "../common/curl.js";
import { card, h } from "../common/dom.js";
import { quoted } from "../common/format.js";

const UNIT = "visitor-1";

export function firstSteps() {
  const steps = h("div.stack");
  const node = card(
    "No results yet",
    "Your backend makes these calls. Try them from a shell.",
    steps,
  );
  return {
    node,
    update(report) {
      // It stays after the first command, so that the others can still be copied.
      node.hidden = report.decisions > 10 || report.arms.some((arm) => arm.observed);
      if (!node.hidden && !steps.firstChild) steps.append(...commands(report));
    },
  };
}

const step = (session, text, route, body) =>
  h("div.field", h("p", text), snippet(curl("POST", sessionPath(session, route), body)));

const observation = ({ type, high }, id) => ({
  unit: UNIT,
  reward: high ?? 1,
  ...(type === "revenue" && { id }),
});

export function askingStep(report, text) {
  const { name, attributes, context_size: contextSize, vector_size: vectorSize } = report;
  const vector = (value) => Array(vectorSize).fill(value);
  const known = Object.entries(attributes).map(([own, kind]) => [
    own,
    kind === "number" ? 1 : "some",
  ]);
  return step(name, text, "next", {
    unit: UNIT,
    // Only a session of candidates has no control.
    ...(report.control === null && { candidates: { first: vector(0), second: vector(1) } }),
    ...(contextSize && { context: Array(contextSize).fill(0) }),
    ...(known.length && { attributes: Object.fromEntries(known) }),
  });
}

export const metricStep = ({ name, metrics }, metric, text) =>
  step(name, text, "observations", { metric, ...observation(metrics[metric], "event-1") });

const commands = (report) => [
  askingStep(report, "Ask which arm a visitor should get:"),
  step(
    report.name,
    "Then send that visitor's reward:",
    "observations",
    observation(report.reward, "order-1"),
  ),
  ...Object.keys(report.metrics).map((metric) =>
    metricStep(report, metric, `And any ${quoted(metric)}:`),
  ),
];
