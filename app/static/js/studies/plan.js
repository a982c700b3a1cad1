// A study's plan, as it was stated.

import { card, h } from "../common/dom.js";
import { listed, number } from "../common/format.js";
import { reworded } from "../common/wording.js";
import { describeLevels } from "./levels.js";
import { efficiencySentence, powerNodes } from "./quality.js";

const MOST_LISTED = 8;

const settingsText = (settings) =>
  Object.entries(settings)
    .map(([name, level]) => `${name} ${level}`)
    .join(" with ");

function exclusionsText(exclude = []) {
  const rest = exclude.length > MOST_LISTED ? [`and ${exclude.length - MOST_LISTED} more`] : [];
  return [...exclude.slice(0, MOST_LISTED).map(settingsText), ...rest].join("; ");
}

function limitText({ coefficients, min, max }) {
  const terms = Object.entries(coefficients).map(([name, times]) =>
    times === 1 ? name : `${number(times)} × ${name}`,
  );
  const sides = [min != null && `at least ${min}`, max != null && `at most ${max}`];
  return `${terms.join(" + ")} is ${sides.filter(Boolean).join(" and ")}`;
}

export function planCard({ plan, rounds }, { models }) {
  const { factors = {}, model = "linear", mean, exclude, region, mixture } = plan;
  const isSearch = plan.aim === "best";
  const facts = [
    ...Object.entries(factors).map(([name, spec]) => [name, describeLevels(spec)]),
    [
      "Model",
      !isSearch &&
        (mean ?? ("intercept" in plan ? "The columns as they are" : (models[model] ?? model))),
    ],
    ["Ruled out", exclusionsText(exclude)],
    ["Limits", region?.map(limitText).join("; ")],
    ["Mixture", mixture && `${listed(mixture.components)} add up to ${mixture.total ?? 1}`],
    ["Hard to change", plan.hard_to_change?.join(", ")],
  ].filter(([, text]) => text);
  const { runs, status, efficiency, power, notes = [] } = rounds.at(-1);
  const round = rounds.length > 1 ? `Round ${rounds.length}: ` : "";
  return h(
    "div.pair",
    card(
      "Plan",
      isSearch
        ? "A search for the best run."
        : round + efficiencySentence(runs, status, efficiency),
      h(
        "dl.facts",
        facts.flatMap(([name, text]) => [h("dt", name), h("dd", text)]),
      ),
      notes.map((note) => h("p.hint", reworded(note))),
    ),
    power && card("Power", undefined, powerNodes(power, plan)),
  );
}
