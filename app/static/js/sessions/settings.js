// The fields of a running session. Only what was changed is sent.

import { h } from "../common/dom.js";
import { quoted } from "../common/format.js";
import {
  field,
  folded,
  numberIn,
  numberInput,
  percentInput,
  select,
  shareIn,
} from "../common/forms.js";
import { rampField, rewardWait, splitField, waitField } from "./fields.js";
import { measureOf } from "./lifts.js";

const MOST_SPLIT_FIELDS = 50;

/** An emptied field is sent as null, which removes its value or restores the default. */
function ifChanged(now, before) {
  if (now === undefined) return before == null ? undefined : null;
  return before != null && Math.abs(now - before) <= 1e-6 * before ? undefined : now;
}

export function settingsFields(report, choices) {
  const active = report.arms.filter((arm) => arm.active);
  const wait = rewardWait(report.reward.window, choices);
  const ramp = rampField(report.traffic, quoted(report.fallback));
  const hasSplit =
    choices.policies[report.policy.type].options.includes("split") &&
    report.serve === null &&
    active.length <= MOST_SPLIT_FIELDS;
  const split = hasSplit && splitField(new Map(active.map(({ arm, share }) => [arm, share])));
  const control = select([...new Set([report.control, ...active.map(({ arm }) => arm)])]);
  const [margin, duration] = [marginField(report), durationField(report, choices)];
  const metrics = Object.entries(report.metrics).map((entry) => metricFields(...entry, choices));

  function read() {
    const window = ifChanged(wait.read(), report.reward.window);
    return {
      reward: window && { window },
      traffic: ifChanged(ramp.read(), report.traffic),
      policy: split && split.isChanged() ? { split: split.read() } : undefined,
      control: control.value === report.control ? undefined : control.value,
      margin: ifChanged(margin.read(), report.margin),
      duration: ifChanged(duration.read(), report.duration),
      metrics: Object.fromEntries(metrics.map((metric) => metric.read())),
    };
  }

  const comparing = folded("The control and the margin", field("Control", control), margin.node);
  const controls = [wait.node, duration.node, ramp.node, split && split.node, comparing];
  return { controls: [...controls, ...metrics.map(({ node }) => node)], read };
}

function durationField({ duration }, { longest_window: longest }) {
  const hint =
    "A week covers weekends and novelty. Give 0 for something short-lived, like a headline.";
  return waitField("Time before any advice", duration, longest, hint, true);
}

function marginField({ margin, reward }) {
  const isShare = measureOf(reward) === "lift";
  const input = isShare ? percentInput(margin) : numberInput({ min: 0, value: margin ?? "" });
  const hint = "It is safe to stop once no arm can be better by more than this.";
  return {
    node: field(`Too small to matter${isShare ? ", in %" : ""}`, input, hint),
    read: () => (isShare ? shareIn(input) : numberIn(input)),
  };
}

function metricFields(name, metric, choices) {
  const wait = waitField(`Wait for ${quoted(name)}`, metric.window, choices.longest_window);
  const isRate = metric.type === "binary";
  const relative = percentInput(metric.tolerance, { max: "" });
  const absolute = isRate
    ? percentInput(metric.absolute_tolerance)
    : numberInput({ min: 0, value: metric.absolute_tolerance ?? "" });
  // A metric that is no guardrail may never have said which way is good.
  const isGuardrail = (metric.tolerance ?? metric.absolute_tolerance ?? null) !== null;
  const harm = isGuardrail ? { min: "rise", max: "fall" }[metric.goal] : "worsen";
  const ways = { "": "Choose", min: "Less is better", max: "More is better" };
  const goal = !isGuardrail && select(ways, metric.goal === "min" ? "min" : "");
  const limits = h(
    "div.columns",
    field(`It may ${harm} by, in %`, relative),
    field(isRate ? "or by, in points" : "or by, in its units", absolute),
  );
  const read = () => ({
    window: ifChanged(wait.read(), metric.window),
    goal: (goal && goal.value) || undefined,
    tolerance: ifChanged(shareIn(relative), metric.tolerance),
    absolute_tolerance: ifChanged(
      (isRate ? shareIn : numberIn)(absolute),
      metric.absolute_tolerance,
    ),
  });
  return {
    node: folded(
      `The metric ${quoted(name)}`,
      goal && field("Which way is good", goal),
      limits,
      wait.node,
    ),
    read: () => [name, read()],
  };
}
