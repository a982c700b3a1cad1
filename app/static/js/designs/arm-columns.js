// The columns that say which candidate a row is: one for each factor, or else its name.

import { h } from "../common/dom.js";

export function armColumns(rows) {
  const [{ settings }] = rows;
  if (!settings) {
    const isUnnamed = rows.every((row) => row.arm === String(row.index));
    const header = h("th", isUnnamed ? "Candidate (first row is 0)" : "Candidate");
    return { headers: [header], cells: (row) => [h("td.name", row.arm)] };
  }
  const factors = Object.keys(settings);
  return {
    headers: factors.map((factor) => h("th", factor)),
    cells: (row) => factors.map((factor) => h("td", String(row.settings[factor]))),
  };
}
