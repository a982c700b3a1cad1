// Which of a model's terms matter, in words.

import { listed } from "../common/format.js";

export const termLabel = (term) =>
  term.replaceAll(":", " × ").replace(/\^2\b/g, "²").replace(/\^3\b/g, "³");

const inWords = (term, matters) =>
  termLabel(
    term.includes(" + ")
      ? "the proportions"
      : term.replace(/^([^:]+)\^2$/, matters ? "$1 with its curvature" : "curvature in $1"),
  );

/** Of many terms that do nothing, one often passes alone, so `sure` allows for how many there are. */
export function evidence({ p_value: p }, { terms, delta }) {
  if (p === null) return "unknown";
  return p * terms.length < delta ? "sure" : p < delta ? "likely" : "none";
}

const SENTENCES = {
  sure: (names) => `What clearly matters: ${names}.`,
  likely: (names) => `What probably matters: ${names}.`,
  none: (names) => `No effect was shown for ${names}.`,
  unknown: (names) => `These runs cannot judge ${names}.`,
};
const MOST_NAMED = 12;

export function whatMatters(estimate) {
  const shown = estimate.terms.filter((term) => evidence(term, estimate) !== "none");
  // A factor with a peak in the middle has no slope there, and matters all the same.
  const involved = new Set(shown.flatMap(({ term }) => term.replace(/\^\d+/g, "").split(":")));
  const strongestFirst = estimate.terms
    .filter((term) => shown.includes(term) || !involved.has(term.term))
    .sort((a, b) => a.p_value - b.p_value);
  return Object.entries(SENTENCES).flatMap(([kind, sentence]) => {
    const alike = strongestFirst.filter((term) => evidence(term, estimate) === kind);
    const terms = alike.filter(
      ({ term }) => kind === "none" || !alike.some((other) => other.term === `${term}^2`),
    );
    const names = terms.slice(0, MOST_NAMED).map(({ term }) => inWords(term, kind !== "none"));
    if (terms.length > MOST_NAMED) names.push(`${terms.length - MOST_NAMED} more`);
    return names.length ? [{ kind, text: sentence(listed(names)) }] : [];
  });
}
