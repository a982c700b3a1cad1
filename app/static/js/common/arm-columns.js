// The columns that say which candidate a row is: its name or its row in the file, and its factors.

import { h } from "../common/dom.js";

export function armColumns(rows) {
  const factors = Object.keys(rows[0].settings ?? {});
  const isNamed = rows.some((row) => row.arm !== undefined && !/^\d+$/.test(row.arm));
  // An unnamed arm's number counts from 0, which no spreadsheet does.
  const nameOf = ({ arm, row }) => (isNamed || !row ? arm : `row ${row}`);
  const hasName = isNamed || rows[0].row || !factors.length;
  return {
    headers: [...(hasName ? ["Candidate"] : []), ...factors].map((text) => h("th", text)),
    cells: (row) => [
      ...(hasName ? [h("td.name", nameOf(row))] : []),
      ...factors.map((factor) => h("td", String(row.settings[factor]))),
    ],
  };
}
