// The calls that a backend makes. They lead until the session has results.

import { call, sessionPath } from "../common/api.js";
import { curl, snippet } from "../common/curl.js";
import { card, h } from "../common/dom.js";
import { exactPercent, quoted } from "../common/format.js";

const UNIT = "visitor-1";

export function firstSteps() {
  let shownFor;
  const steps = h("div.stack");
  const note =
    "Your backend makes these calls. You can try them from a shell, which counts as one visitor.";
  const node = card("No results yet", note, steps);

  async function show(report) {
    const key = (shownFor = keyOf(report));
    const unit = await unitInRamp(report);
    if (key === shownFor) steps.replaceChildren(...commands(report, unit));
  }

  return {
    node,
    update(report) {
      // It stays after the first command, so that the others can still be copied.
      node.hidden = report.decisions > 10 || report.arms.some((arm) => arm.observed);
      if (!node.hidden && keyOf(report) !== shownFor)
        show(report).catch(() => (shownFor = undefined));
    },
  };
}

const keyOf = ({ traffic, metrics }) => JSON.stringify([traffic, Object.keys(metrics)]);

/** A made-up visitor who takes part, since the commands would do nothing for one who does not. */
async function unitInRamp({ name, traffic }) {
  if (traffic === 1) return UNIT;
  const query = new URLSearchParams({ session: name, traffic });
  return (await call("GET", `v1/example-unit?${query}`)).unit ?? UNIT;
}

const step = (session, text, route, body) =>
  h("div.field", h("p", text), snippet(curl("POST", sessionPath(session, route), body)));

/** A value that this reward or metric takes. One of several for a visitor needs an `id`. */
const observation = ({ aggregate, high }, unit, id) => ({
  unit,
  reward: high ?? 1,
  ...(aggregate !== "first" && { id }),
});

/** Segments are described, and are in no command, which would leave a made-up one in the test. */
export function segmentsHint({ attributes }) {
  const fields = Object.keys(attributes).map((name) => `${JSON.stringify(name)}: …`);
  return `To send what you know of a visitor, add "attributes": {${fields.join(", ")}} when you ask for an arm.`;
}

function askingStep(report, unit) {
  const { name, context_size: contextSize, vector_size: vectorSize } = report;
  const vector = (value) => Array(vectorSize).fill(value);
  return step(name, "Ask which arm a visitor should get:", "next", {
    unit,
    // Only a session of candidates has no control.
    ...(report.control === null && { candidates: { first: vector(0), second: vector(1) } }),
    ...(contextSize && { context: Array(contextSize).fill(0) }),
  });
}

export const metricStep = ({ name, metrics }, metric, text, unit = "the visitor's id") =>
  step(name, text, "observations", { metric, ...observation(metrics[metric], unit, "event-1") });

function commands(report, unit) {
  const { name, reward, metrics, attributes, traffic, fallback } = report;
  const ramp = `${exactPercent(traffic)} of the visitors take part${traffic ? `, and ${unit} is one of them` : ""}. The rest get ${quoted(fallback)} with no decision, and their rewards are answered “unknown”.`;
  return [
    traffic < 1 && h("p.warning-note", ramp),
    askingStep(report, unit),
    Object.keys(attributes).length > 0 && h("p.hint", segmentsHint(report)),
    step(
      name,
      "Then send that visitor's reward:",
      "observations",
      observation(reward, unit, "order-1"),
    ),
    ...Object.keys(metrics).map((metric) =>
      metricStep(report, metric, `And any ${quoted(metric)}:`, unit),
    ),
  ].filter(Boolean);
}
