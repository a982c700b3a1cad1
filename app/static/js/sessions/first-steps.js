// What a session with no results shows: the two commands that give it some.

import { sessionPath } from "../common/api.js";
import { curl, snippet } from "../common/curl.js";
import { card, h } from "../common/dom.js";

export function firstSteps() {
  const steps = h("div.stack");
  const node = card(
    "No results yet",
    "Your backend makes these two calls. Try them from a shell.",
    steps,
  );
  return {
    node,
    update(report) {
      // It stays after the first command, so that the second can still be copied.
      node.hidden = report.decisions > 10 || report.arms.some((arm) => arm.observed);
      if (!node.hidden && !steps.firstChild) steps.append(...commands(report));
    },
  };
}

function commands({ name, reward, context_size: contextSize }) {
  const unit = "visitor-1";
  const request = { unit, ...(contextSize && { context: Array(contextSize).fill(0) }) };
  const observation = {
    unit,
    reward: reward.high ?? 1,
    ...(reward.type === "revenue" && { id: "order-1" }),
  };
  const step = (text, route, body) =>
    h("div.field", h("p", text), snippet(curl("POST", sessionPath(name, route), body)));
  return [
    step("Ask which arm a visitor should get:", "next", request),
    step("Then send that visitor's reward:", "observations", observation),
  ];
}
