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

const ifChanged = (now, before) => (Math.abs(now - before) <= 1e-6 * before ? undefined : now);

export function settingsFields(report, choices) {
  const active = report.arms.filter((arm) => arm.active);
  const [wait, ramp] = [rewardWait(report.reward.window, choices), rampField(report.traffic)];
  const hasSplit =
    choices.policies[report.policy.type].options.includes("split") &&
    report.serve === null &&
    active.length <= MOST_SPLIT_FIELDS;
  const split = hasSplit && splitField(new Map(active.map(({ arm, share }) => [arm, share])));
  const control = select([...new Set([report.control, ...active.map(({ arm }) => arm)])]);
  const margin = marginField(report);
  const metrics = Object.entries(report.metrics).map((entry) => metricFields(...entry, choices));

  function read() {
    const window = ifChanged(wait.read(), report.reward.window);
    return {
      reward: window && { window },
      traffic: ifChanged(ramp.read(), report.traffic),
      policy: split && split.isChanged() ? { split: split.read() } : undefined,
      control: control.value === report.control ? undefined : control.value,
      margin: ifChanged(margin.read(), report.margin),
      metrics: Object.fromEntries(metrics.map((metric) => metric.read())),
    };
  }

  const comparing = folded("The control and the margin", field("Control", control), margin.node);
  const controls = [wait.node, ramp.node, split && split.node, comparing];
  return { controls: [...controls, ...metrics.map(({ node }) => node)], read };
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
  const harm = metric.goal === "min" ? "rise" : "fall";
  const limits = h(
    "div.columns",
    field(`It may ${harm} by, in %`, relative),
    field(isRate ? "or by, in points" : "or by, in its units", absolute),
  );
  const read = () => ({
    window: ifChanged(wait.read(), metric.window),
    tolerance: ifChanged(shareIn(relative), metric.tolerance),
    absolute_tolerance: ifChanged(
      (isRate ? shareIn : numberIn)(absolute),
      metric.absolute_tolerance,
    ),
  });
  return {
    node: folded(`The metric ${quoted(name)}`, limits, wait.node),
    read: () => [name, read()],
  };
}
