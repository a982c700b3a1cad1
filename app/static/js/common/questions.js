// The server's questions about a table's columns, as choices in the form.

import { Problem } from "./api.js";
import { h } from "./dom.js";
import { field, select } from "./forms.js";

// By the request's field that the column is then named in.
const MEANINGS = {
  block: "Days, batches or plots",
  categories: "Labels of what is compared",
  count: "How many visitors a row stands for",
  covariates: "Something measured beforehand",
  ignore: "Nothing to use",
  metric: "Which metric a row is about",
  numbers: "A quantity that was set",
  order: "The order of the runs",
  period: "Days or stages, each with its own split",
  response: "Another result",
  unit: "What was assigned as a whole",
};
const SO_FAR = { true: "The totals so far", false: "Each row's own" };
const LISTS = ["categories", "covariates", "ignore", "numbers", "response"];

export function questionFields() {
  const [node, asked] = [h("div.stack"), []];

  /** Offers a choice for each of a failure's questions, and throws it on. */
  function ask(failure) {
    const fresh = (failure.questions ?? []).filter(({ roles }) =>
      roles.every((role) => role === "cumulative" || Object.hasOwn(MEANINGS, role)),
    );
    for (const { column, roles } of fresh) {
      const key = JSON.stringify([column, roles]);
      if (asked.some((each) => each.key === key)) continue;
      const isSoFar = roles.includes("cumulative");
      const meanings = isSoFar ? Object.entries(SO_FAR) : roles.map((r) => [r, MEANINGS[r]]);
      const choice = select([["", "Choose"], ...meanings]);
      asked.push({ key, column, choice, isSoFar });
      node.append(field(`What is “${column}”?`, choice));
    }
    if (!fresh.length) throw failure;
    throw new Problem("The table can be read in more than one way. Say what these columns are.");
  }

  /** The request's fields, with the answers so far. */
  function answered(request) {
    const fields = { ...request };
    for (const { column, choice, isSoFar } of asked.filter((each) => each.choice.value)) {
      const role = choice.value;
      if (isSoFar) fields.cumulative = role;
      else if (!LISTS.includes(role)) fields[role] ??= column;
      else if (!Object.values(request).flat().includes(column))
        fields[role] = [fields[role] ?? [], column].flat();
    }
    return fields;
  }

  function clear() {
    asked.length = 0;
    node.replaceChildren();
  }

  return { node, ask, answered, clear };
}
