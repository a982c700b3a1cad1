// What a new session is for, from which its policy follows.

import { h, setText } from "../common/dom.js";
import { cardChoice, field, group, numberInput, select, showFields } from "../common/forms.js";
import { splitField } from "./fields.js";

const AIMS = {
  earn: ["Earn the most", "The better arm gets more traffic as the test goes on."],
  decide: ["Decide soonest", "Traffic goes where it tells the arms apart."],
  fixed: ["A fixed split", "You set each arm's share, and it stays so."],
};
// Beyond so many arms an even split wastes its traffic on those that have lost.
const MOST_SPLIT_EVENLY = 3;
const KEEN_CHALLENGE = 0.5;

export function aimFields({ policies }) {
  const [aim, split] = [cardChoice("What you want", AIMS), lastingSplit()];
  const [about, overruled] = [h("p.hint"), h("p.warning-note")];
  let arms = [];
  const offered = Object.keys(policies).filter((name) => !policies[name].needs_vectors);
  const type = select([["", "As suits what you want"], ...offered]);
  const horizon = numberInput({ required: true, min: 1, step: 1 });
  const planned = h("fieldset", field("Planned decisions", horizon));

  const isFixed = () => (type.value ? type.value === "uniform" : aim.value === "fixed");

  function update(names) {
    split.update((arms = names));
    showFields(split.node, isFixed() && arms.length > 1);
    showFields(planned, Boolean(policies[type.value]?.options.includes("m")));
    aim.inert = Boolean(type.value);
    setText(about, policies[type.value]?.summary ?? "");
    const unused = split.isTyped() && !isFixed() ? ", and your split is not used" : "";
    setText(
      overruled,
      type.value && `The policy ${type.value}, under “Ramp and policy”, decides this${unused}.`,
    );
  }

  /** The server's own default earns the most. */
  function read() {
    if (isFixed()) return { type: "uniform", split: split.read() };
    if (type.value) {
      return { type: type.value, ...(!planned.hidden && { horizon: horizon.valueAsNumber }) };
    }
    if (aim.value === "earn") return {};
    return arms.length > MOST_SPLIT_EVENLY ? { challenge: KEEN_CHALLENGE } : { type: "uniform" };
  }

  const own = [field("Policy", type), about, planned];
  return { nodes: [group("What you want", aim, overruled), split.node], own, update, read };
}

/** A split that is even until it is typed in, and then keeps each arm's share as the arms change. */
function lastingSplit() {
  let [arms, split, isTyped] = [[], splitField(new Map()), false];
  // The shares of names that have gone. A name that comes next is one of those, corrected.
  const spare = [];
  const node = h("fieldset", { oninput: () => (isTyped = true) });

  function update(names) {
    if (JSON.stringify(names) === JSON.stringify(arms)) return;
    const typed = new Map([...new Set(arms)].map((arm, place) => [arm, split.inputs[place].value]));
    for (const [arm, share] of typed) if (isTyped && !names.includes(arm)) spare.push(share);
    const distinct = [...new Set((arms = names))];
    split = splitField(new Map(distinct.map((arm) => [arm, 1 / distinct.length])));
    if (isTyped)
      distinct.forEach(
        (arm, place) => (split.inputs[place].value = typed.get(arm) ?? spare.pop() ?? ""),
      );
    node.replaceChildren(split.node);
  }

  return { node, update, isTyped: () => isTyped, read: () => split.read() };
}
