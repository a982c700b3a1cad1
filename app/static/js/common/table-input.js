// A dropped table: its columns' roles, how to read it, and the server's questions about those.

import { call, formOf, Problem } from "./api.js";
import { columnRoles } from "./column-roles.js";
import { h } from "./dom.js";
import { fileDrop } from "./file-drop.js";
import { listed, quoted } from "./format.js";
import { field, reveal, select, textInput } from "./forms.js";

const TABLES = ".csv,.tsv,.txt,.xlsx,.xls,.ods,.parquet,.arrow,.arrows,.feather";
const PROMPT = "Drop a CSV or .xlsx file here, or choose one";
const MARKS = { "": "Detect", ".": "Point, as in 1.5", ",": "Comma, as in 1,5" };
// For a question that a field answers, and not a column's role. Each takes the column's name.
const QUESTIONS = {
  cumulative: (column) => `${column} only grows. Say whether each row has the totals so far.`,
  decimal: (column) =>
    `In ${column}, a number such as 1,250 could have decimals or thousands. Choose the decimal mark.`,
  missing: (column) => `Many cells of ${column} are empty. Say what an empty result means.`,
  per: (column) =>
    `${column} has amounts, and those cannot be compared without their spread. Mark a column as the variance, or if each row is a day's sum, choose what it is divided by.`,
};

/**
 * `roles` are as for `columnRoles`, and `onfile()` is called for each new file. The caller places
 * `dropNode`, `columns.node` and `readingNode`.
 */
export function tableInput({ roles, onfile, note, prompt = PROMPT, alsoAccepts = "" }) {
  const [decimal, worksheet] = [select(MARKS), textInput({ placeholder: "the only one" })];
  const columns = columnRoles(roles);
  const drop = fileDrop(prompt, TABLES + alsoAccepts, (file) => {
    clear();
    input.file = file;
    onfile();
  });

  /** What was said of one file need not hold for the next. */
  function clear() {
    input.file = undefined;
    decimal.value = worksheet.value = "";
    columns.reset([]);
  }

  /** Opens the controls that answer a failure's questions, and throws what to tell the user. */
  function ask(failure, controlFor = () => undefined) {
    const questions = failure.questions ?? [];
    const ofColumns = questions.filter(columns.canAnswer);
    if (ofColumns.length) {
      columns.ask(ofColumns);
      const names = listed(ofColumns.map(({ column }) => quoted(column)));
      throw new Problem(
        `The table can be read in more than one way. Under “Columns”, choose the role of ${names}.`,
      );
    }
    for (const { column, roles: fields } of questions) {
      for (const name of fields) {
        const control = { decimal, worksheet }[name] ?? controlFor(name, column);
        if (!control) continue;
        reveal(control);
        throw QUESTIONS[name] ? new Problem(QUESTIONS[name](quoted(column))) : failure;
      }
    }
    throw failure;
  }

  const sheet = () => worksheet.value.trim() || undefined;
  const input = {
    file: undefined,
    dropNode: h("div.field", drop.node, note && h("p.hint", note)),
    readingNode: h(
      "div.columns.unkept",
      field("Decimal mark", decimal),
      field("Worksheet", worksheet),
    ),
    columns,
    worksheet,
    catchDropsIn: drop.catchDropsIn,
    ask,
    forget() {
      clear();
      drop.clear();
    },
    /** The file's headings, with a little about each column. */
    describe: (signal) =>
      call("POST", "v1/columns", {
        form: formOf({ table: input.file, worksheet: sheet() }),
        signal,
      }),
    /** The request's fields for all that is stated. */
    read: () => ({ ...columns.read(), decimal: decimal.value || undefined, worksheet: sheet() }),
  };
  return input;
}

export const headingsOf = (columns) => columns.map(({ heading }) => heading);

/** The one heading that `pattern` matches, or if it matches none, that of the `fallback` column. */
export function likelyColumn(columns, pattern, fallback) {
  const [first = fallback, ...others] = columns.filter(({ heading }) => pattern.test(heading));
  return others.length ? undefined : first?.heading;
}
