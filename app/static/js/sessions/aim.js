// What a new session is for, from which its policy follows.

import { h } from "../common/dom.js";
import { field, group, numberInput, radios, select, showFields } from "../common/forms.js";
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
  let [arms, split] = [[], undefined];
  const cards = Object.entries(AIMS).map(([aim, [title, note]]) => [
    aim,
    h("span", h("strong", title), h("span.hint", note)),
  ]);
  const aim = radios("cards", "What you want", Object.fromEntries(cards));
  const [shares, about] = [h("fieldset"), h("p.hint")];
  const offered = Object.keys(policies).filter((name) => !policies[name].needs_vectors);
  const type = select([["", "As suits what you want"], ...offered]);
  const horizon = numberInput({ required: true, min: 1, step: 1 });
  const planned = h("fieldset", field("Planned decisions", horizon));

  /** The shares start even again when the arms change. */
  function update(names) {
    if (String(names) !== String(arms)) {
      split = splitField(new Map((arms = names).map((arm) => [arm, 1 / names.length])));
      shares.replaceChildren(split.node);
    }
    showFields(shares, !type.value && aim.value === "fixed" && arms.length > 1);
    showFields(planned, Boolean(policies[type.value]?.options.includes("m")));
    aim.inert = Boolean(type.value);
    about.textContent = policies[type.value]?.summary ?? "";
  }

  /** The server's own default earns the most. */
  function read() {
    if (type.value) {
      return { type: type.value, ...(!planned.hidden && { horizon: horizon.valueAsNumber }) };
    }
    if (aim.value === "fixed") return { type: "uniform", split: split.read() };
    if (aim.value === "earn") return {};
    return arms.length > MOST_SPLIT_EVENLY ? { challenge: KEEN_CHALLENGE } : { type: "uniform" };
  }

  const own = [field("Policy", type), about, planned];
  return { nodes: [group("What you want", aim), shares], own, update, read };
}
