// Fields that both a new session and a running one have.

import { Problem } from "../common/api.js";
import { h } from "../common/dom.js";
import { duration, number, quoted } from "../common/format.js";
import {
  field,
  group,
  numberInput,
  percentInput,
  repeated,
  select,
  shareIn,
  textInput,
} from "../common/forms.js";

const SECONDS = { days: 86_400, hours: 3_600, minutes: 60, seconds: 1 };
// A visitor may have a measurement on every page, so theirs are averaged.
const METRICS = {
  event: ["An event, like a crash", {}],
  measurement: ["A measurement, like a load time", { type: "real", aggregate: "mean" }],
};
export const HARMS = { min: "It must not rise", max: "It must not fall" };

export function waitField(label, seconds, longest, hint, mayBeNone = false) {
  const first = Object.keys(SECONDS).find((name) => seconds % SECONDS[name] === 0) ?? "seconds";
  const amount = numberInput({ required: true, value: seconds / SECONDS[first] });
  const unit = select(Object.keys(SECONDS), first, { ariaLabel: "Unit of time" });
  return {
    node: field(label, h("div.columns", amount, unit), hint),
    /** Shows what another such field shows. */
    follow(other) {
      [amount.value, unit.value] = other.typed();
    },
    typed: () => [amount.value, unit.value],
    read() {
      const wait = amount.valueAsNumber * SECONDS[unit.value];
      if ((wait > 0 || (mayBeNone && wait === 0)) && wait <= longest) return wait;
      const least = mayBeNone ? "0 or more" : "more than 0";
      throw new Problem(`${label}: give ${least}, and at most ${duration(longest)}.`);
    },
  };
}

export const rewardWait = (seconds, { longest_window: longest }) =>
  waitField(
    "Wait for a reward",
    seconds,
    longest,
    "The longest that a click or a purchase takes. A visitor with neither counts only after it.",
  );

export function rampField(traffic, fallback = "the control") {
  const input = percentInput(traffic, { required: true });
  const hint = `The rest get ${fallback}. Raise it in steps to ramp up.`;
  return { node: field("Visitors who take part, in %", input, hint), read: () => shareIn(input) };
}

/** `shares` are by name. `read` gives them in the same order. */
export function splitField(shares) {
  const inputs = [...shares.values()].map((share) => percentInput(share, { required: true }));
  const fields = [...shares.keys()].map((arm, place) => field(arm, inputs[place]));
  return {
    node: group("Split, in %", h("div.wrapped", fields)),
    inputs,
    isChanged: () => inputs.some((input) => input.value !== input.defaultValue),
    read() {
      const typed = inputs.map((input) => input.valueAsNumber);
      const total = typed.reduce((sum, share) => sum + share, 0);
      // Thirds are typed as 33.
      if (Math.abs(total - 100) > 1.01) {
        throw new Problem(`Split: the shares add up to ${number(total)}%, not 100%.`);
      }
      if (typed.includes(0)) throw new Problem("Split: to give an arm nothing, retire it.");
      return typed;
    },
  };
}

/** Rows for new guardrails. `read(window)` gives the request's `metrics`, each with that wait. */
export function newGuardrails(taken = []) {
  const rows = repeated("guardrail", guardrailRow);
  function read(window) {
    const metrics = new Map();
    for (const [name, rule] of rows.items.map((row) => row.read())) {
      if (metrics.has(name) || taken.includes(name)) {
        throw new Problem(`Guardrails: ${quoted(name)} appears twice.`);
      }
      metrics.set(name, { ...rule, window });
    }
    return Object.fromEntries(metrics);
  }
  return { node: rows.node, read };
}

function guardrailRow() {
  const name = textInput({ required: true, placeholder: "crash" });
  const kind = select(Object.entries(METRICS).map(([value, [label]]) => [value, label]));
  const [goal, tolerance] = [select(HARMS), percentInput(0.1, { required: true, max: "" })];
  return {
    node: h(
      "div.field",
      h("div.wrapped.roomy", field("What to watch", name), field("It is", kind)),
      h("div.wrapped.roomy", field("Rule", goal), field("By over, in %", tolerance)),
    ),
    read: () => [
      name.value.trim(),
      {
        type: "binary",
        ...METRICS[kind.value][1],
        goal: goal.value,
        tolerance: shareIn(tolerance),
      },
    ],
  };
}
