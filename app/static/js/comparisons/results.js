// What is asked of each result of a finished test: its direction, a guardrail, a ratio.

import { Problem } from "../common/api.js";
import { h, keyedList } from "../common/dom.js";
import { quoted } from "../common/format.js";
import { field, folded, group, percentInput, select, shareIn } from "../common/forms.js";

const GOALS = { "": "Not said", max: "Higher", min: "Lower" };

/** `headings` are the columns that a result may be divided by. */
export function resultFields(headings) {
  let names = [];
  const [rows, node] = [new Map(), h("div.stack")];
  const rowOf = (name) => rows.get(name) ?? rows.set(name, resultRow(name, headings)).get(name);
  const showRows = keyedList(
    node,
    ({ name }) => name,
    ({ name }) => rowOf(name),
  );

  function read() {
    const stated = names.map((name) => [name, rowOf(name).read()]);
    const byName = (field) => {
      const pairs = stated
        .map(([name, own]) => [name, own[field]])
        .filter(([, value]) => value !== undefined);
      return pairs.length ? Object.fromEntries(pairs) : undefined;
    };
    return { goal: byName("goal"), tolerance: byName("tolerance"), per: byName("per") };
  }

  return {
    node,
    read,
    /** The first of the names decides. */
    show: (latest) => showRows((names = latest).map((name, place) => ({ name, decides: !place }))),
    hasGoal: (name) => name === names[0] || Boolean(rows.get(name)?.read().goal),
    divisorOf: (name) => rows.get(name)?.divisor,
  };
}

function resultRow(name, headings) {
  let isMain;
  const goal = select(GOALS);
  const tolerance = percentInput(null, { max: "", placeholder: "no guardrail" });
  const divisor = select([["", "Nothing"], ...headings.filter((heading) => heading !== name)]);
  const limit = field("May worsen by, in %", tolerance);

  function read() {
    const harm = isMain ? undefined : shareIn(tolerance);
    if (harm !== undefined && !goal.value) {
      throw new Problem(`${quoted(name)} is a guardrail, so say which way is better.`);
    }
    // For the result that decides, higher is the server's default too.
    const isDefault = isMain && goal.value === "max";
    return {
      goal: (!isDefault && goal.value) || undefined,
      tolerance: harm,
      per: divisor.value || undefined,
    };
  }

  return {
    node: group(
      h("strong", name),
      h("div.columns", field("Better is", goal), limit),
      folded("As a ratio", field("Divided by", divisor)),
    ),
    divisor,
    read,
    update({ decides }) {
      limit.hidden = goal.options[0].hidden = isMain = decides;
      if (decides) goal.value ||= "max";
    },
  };
}
