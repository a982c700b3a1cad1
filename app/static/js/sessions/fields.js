// Fields that both a new session and a running one have.

import { Problem } from "../common/api.js";
import { h } from "../common/dom.js";
import { duration, number } from "../common/format.js";
import { field, group, numberInput, percentInput, select, shareIn } from "../common/forms.js";

const SECONDS = { days: 86_400, hours: 3_600, minutes: 60, seconds: 1 };

export function waitField(label, seconds, longest, hint, mayBeNone = false) {
  const first = Object.keys(SECONDS).find((name) => seconds % SECONDS[name] === 0) ?? "seconds";
  const amount = numberInput({ required: true, value: seconds / SECONDS[first] });
  const unit = select(Object.keys(SECONDS), first, { ariaLabel: "Unit of time" });
  return {
    node: field(label, h("div.columns", amount, unit), hint),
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
