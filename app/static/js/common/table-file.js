// A dropped table: its columns, and how to read it.

import { call, formOf } from "./api.js";
import { h } from "./dom.js";
import { field, select, textInput } from "./forms.js";
import { pagedTable } from "./tables.js";

export const TABLES = ".csv,.tsv,.txt,.xlsx,.xls,.ods,.parquet,.arrow,.arrows,.feather";
const MARKS = { "": "Detect", ".": "Point, as in 1.5", ",": "Comma, as in 1,5" };
const ROLES = {
  number: "a factor, as numbers",
  category: "a factor, as categories",
  names: "the rows' names",
  ignored: "not used",
  response: "the result",
  block: "days or batches",
  trials: "the number of trials",
  covariate: "adjusted for",
  order: "the order of the runs",
  variance: "each run's noise",
};

export function readingFields() {
  const [decimal, worksheet] = [select(MARKS), textInput({ placeholder: "the only one" })];
  return {
    node: h("div.columns", field("Decimal mark", decimal), field("Worksheet", worksheet)),
    read: () => ({
      decimal: decimal.value || undefined,
      worksheet: worksheet.value.trim() || undefined,
    }),
  };
}

export const columnsOf = (table, { worksheet }, signal) =>
  call("POST", "v1/columns", { form: formOf({ table, worksheet }), signal });

/** The heading that `pattern` matches, or else that of the `fallback` column. */
export const likelyColumn = (columns, pattern, fallback) =>
  (columns.find(({ heading }) => pattern.test(heading)) ?? fallback ?? columns[0])?.heading;

export function readAsTable(readAs) {
  return pagedTable(
    "How the columns were read",
    [h("th", "Column"), h("th", "Read as")],
    Object.entries(readAs),
    ([heading, role]) => [h("td.name", heading), h("td", ROLES[role] ?? role)],
  );
}
