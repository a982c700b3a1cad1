// What cannot be run: combinations of levels, and sums of settings past a limit.

import { Problem } from "../common/api.js";
import { h, keyedList, setText } from "../common/dom.js";
import { quoted } from "../common/format.js";
import {
  checkbox,
  field,
  folded,
  numberIn,
  numberInput,
  repeated,
  select,
  setOptions,
} from "../common/forms.js";
import { isNumeric, levelsOf } from "./levels.js";

/** A control for each factor, which keeps its value as long as the factor is there. */
function forEachFactor(build) {
  let factors = [];
  const controls = new Map();
  const node = h("div.wrapped");
  const show = keyedList(
    node,
    ({ id }) => id,
    (factor) => {
      controls.set(factor.id, controls.get(factor.id) ?? build(factor));
      return controls.get(factor.id);
    },
  );
  return {
    node,
    update: (latest) => show((factors = latest)),
    /** Pairs of a name and a value, for the controls that have one. */
    read: () =>
      factors
        .map((factor) => [factor.name, controls.get(factor.id).read(factor)])
        .filter(([, value]) => value !== undefined),
  };
}

export function factorChecks() {
  return forEachFactor(() => {
    const node = checkbox("");
    const update = ({ name }) => setText(node.lastChild, name);
    return { node, update, read: () => node.checked || undefined };
  });
}

function labelled(control, read, update) {
  const node = field("", control);
  return {
    node,
    read,
    update(factor) {
      setText(node.firstChild, factor.name);
      update?.(factor);
    },
  };
}

function levelChoice(given) {
  const choice = select(
    [["", "any"], ...(given === undefined ? [] : [String(given)])],
    String(given),
  );
  const read = ({ name, spec }) => {
    const level = levelsOf(spec).find((each) => String(each) === choice.value);
    if (level !== undefined || !choice.value) return level;
    throw new Problem(`Combinations to rule out: ${name} has no level ${quoted(choice.value)}.`);
  };
  let shownFor;
  return labelled(choice, read, ({ spec }) => {
    // A level that has gone stays chosen, or the rule would quietly cover all the others.
    const levels = new Set([...levelsOf(spec).map(String), choice.value].filter(Boolean));
    if (shownFor !== (shownFor = [...levels].join("\n")))
      setOptions(choice, [["", "any"], ...levels]);
  });
}

function exclusionRow(given = {}) {
  const levels = forEachFactor(({ name }) => levelChoice(given[name]));
  return {
    node: levels.node,
    update: (factors) => levels.update(factors.filter(({ spec }) => levelsOf(spec))),
    read() {
      if (!levels.read().length) throw new Problem("Combinations to rule out: choose some level.");
      return Object.fromEntries(levels.read());
    },
  };
}

function limitRow({ coefficients = {}, min = "", max = "" } = {}) {
  const weights = forEachFactor(({ name }) => {
    const weight = numberInput({ placeholder: "× 0", value: coefficients[name] ?? "" });
    return labelled(weight, () => numberIn(weight) || undefined);
  });
  const [least, most] = [min, max].map((value) => numberInput({ value: value ?? "" }));
  const sides = h("div.columns", field("Sum at least", least), field("Sum at most", most));
  return {
    node: h("div.field", weights.node, sides),
    update: (factors) => weights.update(factors.filter(({ spec }) => isNumeric(spec))),
    read() {
      if (!weights.read().length || least.value + most.value === "") {
        throw new Problem("Limits: give a multiple of some factor, and a least or a most.");
      }
      const own = Object.fromEntries(weights.read());
      return { coefficients: own, min: numberIn(least), max: numberIn(most) };
    },
  };
}

/** `plan` has those that there are already. */
export function restrictionFields(plan = {}) {
  const [exclusions, limits] = [repeated("combination", exclusionRow), repeated("limit", limitRow)];
  for (const settings of plan.exclude ?? []) exclusions.add(settings);
  for (const limit of plan.region ?? []) limits.add(limit);
  const all = ({ items }, before) =>
    items.length || before ? items.map((row) => row.read()) : undefined;
  const node = folded(
    "What cannot be run",
    h("p.hint", "Rule out a combination of listed levels."),
    exclusions.node,
    h("p.hint", "Or limit a sum of numbers: for temp + 4 × minutes, type 1 and 4."),
    limits.node,
  );
  return {
    node,
    update: (factors) =>
      [...exclusions.items, ...limits.items].forEach((row) => row.update(factors)),
    read: () => ({ exclude: all(exclusions, plan.exclude), region: all(limits, plan.region) }),
  };
}
