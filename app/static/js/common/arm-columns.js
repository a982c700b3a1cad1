// The columns that say which candidate a row is: its name or its row in the file, and its factors.

import { h } from "./dom.js";

/** Whether a pool's table had a column of names, by an answer's `read_as`. */
export const hasNames = (readAs = {}) => Object.values(readAs).includes("names");

/** `isNamed` says that the rows' `arm` is a name of the user's, even where it is a number. */
export function armColumns(rows, isNamed = false, heading = "Candidate") {
  const factors = Object.keys(rows[0].settings ?? {});
  isNamed ||= rows.some((row) => row.arm !== undefined && !/^\d+$/.test(row.arm));
  // An unnamed arm's number counts from 0, which no spreadsheet does.
  const nameOf = ({ arm, row }) => (isNamed || !row ? arm : `row ${row}`);
  const hasName = Boolean(isNamed || rows[0].row || !factors.length);
  return {
    hasName,
    nameOf,
    headers: [...(hasName ? [heading] : []), ...factors].map((text) => h("th", text)),
    cells: (row) => [
      ...(hasName ? [h("td.name", nameOf(row))] : []),
      ...factors.map((factor) => h("td", String(row.settings[factor]))),
    ],
  };
}
