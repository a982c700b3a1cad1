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
import { describeLevels, gridOf, isContinuous, isNumeric, levelsOf } from "./levels.js";

// Only levels can be ruled out, so a continuous range is given this many when a part of it is.
const LEVELS_OF_A_RANGE = 21;

const withLevels = (spec) => (isContinuous(spec) ? { ...spec, levels: LEVELS_OF_A_RANGE } : spec);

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
    if (!choice.value) return undefined;
    if (level !== undefined) return [level];
    throw new Problem(`What cannot be run: ${name} has no level ${quoted(choice.value)}.`);
  };
  let shownFor;
  return labelled(choice, read, ({ spec }) => {
    // A level that has gone stays chosen, or the rule would quietly cover all the others.
    const levels = new Set([...levelsOf(spec).map(String), choice.value].filter(Boolean));
    if (shownFor !== (shownFor = [...levels].join("\n")))
      setOptions(choice, [["", "any"], ...levels]);
  });
}

/** The part of a range that is ruled out. `read` gives the levels in it. */
function rangePart(given = "") {
  const [from, to] = ["from", "to"].map((placeholder) =>
    numberInput({ placeholder, value: given }),
  );
  function read({ name, spec }) {
    if (from.value + to.value === "") return undefined;
    const [least, most] = [numberIn(from) ?? -Infinity, numberIn(to) ?? Infinity];
    const levels = gridOf(withLevels(spec)).filter((level) => least <= level && level <= most);
    if (levels.length) return levels;
    throw new Problem(
      `What cannot be run: ${name} goes from ${describeLevels(withLevels(spec))}, and has no level in that part.`,
    );
  }
  return labelled(h("div.columns", from, to), read, ({ name }) => {
    [from.ariaLabel, to.ariaLabel] = [`${name} from`, `${name} to`];
  });
}

/** Both controls are kept, since a factor is a list or a range as its levels are typed. */
function ruledOut(given) {
  const [list, range] = [levelChoice(given), rangePart(given)];
  const own = ({ spec }) => (levelsOf(spec) ? list : range);
  return {
    node: h("div.field.either", list.node, range.node),
    read: (factor) => own(factor).read(factor),
    update(factor) {
      for (const part of [list, range]) part.node.hidden = part !== own(factor);
      own(factor).update(factor);
    },
  };
}

/** `read` gives every combination of levels that the row rules out. */
function exclusionRow(given = {}) {
  const levels = forEachFactor(({ name }) => ruledOut(given[name]));
  return {
    node: levels.node,
    update: levels.update,
    read() {
      if (!levels.read().length) {
        throw new Problem("What cannot be run: choose a level, or a part of a range.");
      }
      const combine = (found, [name, own]) =>
        found.flatMap((each) => own.map((level) => ({ ...each, [name]: level })));
      return levels.read().reduce(combine, [{}]);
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
        throw new Problem(
          "What cannot be run: give a multiple of some factor, and a least or a most.",
        );
      }
      const own = Object.fromEntries(weights.read());
      return { coefficients: own, min: numberIn(least), max: numberIn(most) };
    },
  };
}

/** `plan` has those that there are already. */
export function restrictionFields(plan = {}) {
  let factors = [];
  const [exclusions, limits] = [repeated("combination", exclusionRow), repeated("limit", limitRow)];
  for (const settings of plan.exclude ?? []) exclusions.add(settings);
  for (const limit of plan.region ?? []) limits.add(limit);
  const all = ({ items }, before) =>
    items.length || before ? items.flatMap((row) => row.read()) : undefined;
  const stepping = h(
    "p.hint",
    `A range that you restrict is then set in ${LEVELS_OF_A_RANGE} even levels. For others, type a step, as in 150 to 200 by 5.`,
  );
  const node = folded(
    "What cannot be run",
    h("p.hint", "Rule out a combination of levels, or of parts of ranges, ends included."),
    exclusions.node,
    stepping,
    h("p.hint", "Or limit a sum of numbers: for temp + 4 × minutes, type 1 and 4."),
    limits.node,
  );

  /** The request's `exclude` and `region`, and the `factors` that need levels for that. */
  function read() {
    const exclude = all(exclusions, plan.exclude);
    const stepped = factors
      .filter(
        ({ name, spec }) =>
          isContinuous(spec) && exclude?.some((each) => Object.hasOwn(each, name)),
      )
      .map(({ name, spec }) => [name, withLevels(spec)]);
    return { exclude, region: all(limits, plan.region), factors: Object.fromEntries(stepped) };
  }

  return {
    node,
    read,
    update(latest) {
      factors = latest;
      stepping.hidden = !exclusions.items.length || !factors.some(({ spec }) => isContinuous(spec));
      for (const row of [...exclusions.items, ...limits.items]) row.update(factors);
    },
  };
}
