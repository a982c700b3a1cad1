// The fields of a running session. Only what was changed is sent.

import { Problem } from "../common/api.js";
import { h } from "../common/dom.js";
import { listed, quoted } from "../common/format.js";
import {
  field,
  folded,
  numberIn,
  numberInput,
  percentInput,
  select,
  shareIn,
} from "../common/forms.js";
import { HARMS, newGuardrails, rampField, rewardWait, splitField, waitField } from "./fields.js";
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
  const fallback = select([...new Set([report.fallback, ...active.map(({ arm }) => arm)])]);
  const [margin, duration] = [marginField(report), durationField(report, choices)];
  const metrics = Object.entries(report.metrics).map((entry) => metricFields(...entry, choices));
  const added = newGuardrails(Object.keys(report.metrics));

  // One field set these waits together, so they change together until one is given its own.
  const alike = new Set(metrics.filter(({ window }) => window === report.reward.window));
  for (const metric of alike) metric.wait.node.oninput = () => alike.delete(metric);
  wait.node.oninput = () => alike.forEach((metric) => metric.wait.follow(wait));
  const names = listed([...alike].map(({ name }) => quoted(name)));
  if (names) wait.node.lastChild.append(` It is the wait for ${names} too.`);

  function read() {
    const window = ifChanged(wait.read(), report.reward.window);
    return {
      reward: window && { window },
      traffic: ifChanged(ramp.read(), report.traffic),
      policy: split && split.isChanged() ? { split: split.read() } : undefined,
      control: control.value === String(report.control) ? undefined : control.value,
      fallback: fallback.value === String(report.fallback) ? undefined : fallback.value,
      margin: ifChanged(margin.read(), report.margin),
      duration: ifChanged(duration.read(), report.duration),
      metrics: {
        ...Object.fromEntries(metrics.map((metric) => metric.read())),
        ...added.read(wait.read()),
      },
    };
  }

  const comparing = folded(
    "The control and the margin",
    // A session of candidates has no control.
    report.control !== null && [
      field("Control", control),
      field("Arm for those outside the ramp", fallback),
    ],
    margin.node,
  );
  const folds = h(
    "div",
    comparing,
    metrics.map(({ node }) => node),
    folded("A new guardrail", added.node),
  );
  return { controls: [wait.node, duration.node, ramp.node, split && split.node, folds], read };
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
  const isStated =
    (metric.tolerance ?? metric.absolute_tolerance) !== null || metric.goal === "min";
  const goal = select(
    { ...(!isStated && { "": "Choose" }), ...HARMS },
    isStated ? metric.goal : "",
  );
  const limits = h(
    "div.columns",
    field("By over, in %", relative),
    field("Harm in points or units", absolute),
  );

  function read() {
    if (!goal.value && relative.value + absolute.value) {
      throw new Problem(`${quoted(name)}: choose its rule, which says which way is harm.`);
    }
    return {
      window: ifChanged(wait.read(), metric.window),
      goal: goal.value || undefined,
      tolerance: ifChanged(shareIn(relative), metric.tolerance),
      absolute_tolerance: ifChanged(
        (isRate ? shareIn : numberIn)(absolute),
        metric.absolute_tolerance,
      ),
    };
  }

  const hint = h(
    "p.hint",
    "An arm is clear once it is within either limit. With neither, this is only watched.",
  );
  return {
    name,
    window: metric.window,
    wait,
    node: folded(`The metric ${quoted(name)}`, field("Rule", goal), limits, hint, wait.node),
    read: () => [name, read()],
  };
}
