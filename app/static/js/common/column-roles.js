// A table's columns, each with a control that says what it is.

import { h, keyedList, setText } from "./dom.js";
import { quoted } from "./format.js";
import { reveal, select } from "./forms.js";

// Each role is the request's field that names the column. These fields take a list.
const LISTS = ["block", "categories", "covariates", "ignore", "numbers", "response"];
// By the role in an answer's `read_as`.
const READ_AS = {
  arm: "the arm",
  block: "days or batches",
  category: "a factor, as labels",
  count: "visitors in the row",
  covariate: "adjusted for",
  denominator: "a divisor",
  ignored: "not used",
  metric: "the row's metric",
  names: "the rows' names",
  number: "numbers",
  order: "the order of the runs",
  period: "days or stages",
  probability: "the chance of its arm",
  response: "a result",
  standard_deviation: "the row's spread",
  sum_squares: "a sum of squares",
  trials: "the number of trials",
  unit: "the visitor's id",
  variance: "the row's variance",
};

/** `labels` names the roles that the user may state. A column with none is left to the server. */
export function columnRoles(labels) {
  const rows = new Map();
  const list = h("div.roles");
  const node = h("fieldset.field.unkept", { hidden: true }, h("legend", "Columns"), list);
  const showRows = keyedList(
    list,
    (row) => row,
    (row) => ({ node: row.node, update() {} }),
  );

  /** The row of this column, which is added if it is new. */
  function rowOf(heading) {
    if (!rows.has(heading)) rows.set(heading, roleRow(heading, labels, release));
    return rows.get(heading);
  }

  function refresh() {
    showRows([...rows.values()]);
    node.hidden = !rows.size;
  }

  /** Only one column can be the arm, say, so the one that was goes back to being detected. */
  function release(chosen) {
    if (!chosen.value || LISTS.includes(chosen.value)) return;
    for (const { choice } of rows.values()) {
      if (choice !== chosen && choice.value === chosen.value) choice.value = "";
    }
  }

  return {
    node,
    /** Starts afresh with these columns. `stated` has pairs of a heading and its role. */
    reset(headings, stated = []) {
      rows.clear();
      headings.forEach(rowOf);
      for (const [heading, role] of stated) if (heading) rowOf(heading).choice.value = role;
      refresh();
    },
    add(headings) {
      headings.forEach(rowOf);
      refresh();
    },
    /** Says how the server read each column. */
    showReading(readAs = {}) {
      for (const [heading, role] of Object.entries(readAs)) rowOf(heading).showReading(role);
      refresh();
    },
    canAnswer: ({ roles }) => roles.every((role) => Object.hasOwn(labels, role)),
    /** Marks the columns that the server asks about, and opens the first. */
    ask(questions) {
      for (const { column, roles } of questions) rowOf(column).ask(roles);
      refresh();
      reveal(rowOf(questions[0].column).choice);
    },
    /** The request's fields for the roles that are stated. */
    read() {
      const fields = {};
      for (const [heading, { choice }] of rows) {
        const role = choice.value;
        if (role)
          fields[role] = LISTS.includes(role) ? [...(fields[role] ?? []), heading] : heading;
      }
      return fields;
    },
  };
}

function roleRow(heading, labels, onchosen) {
  const choice = select({ "": "Detect", ...labels }, "", { ariaLabel: `Role of ${heading}` });
  const doubt = h("p.hint");

  // Numbers are a factor on one page, and part of a vector on another.
  const detected = (role) =>
    (role === "number" && labels.numbers?.toLowerCase()) || READ_AS[role] || role;

  function say(unstated, question = "") {
    setText(choice.options[0], unstated);
    setText(doubt, question);
    choice.ariaInvalid = question ? "true" : null;
  }

  choice.oninput = () => {
    say("Detect");
    onchosen(choice);
  };
  return {
    node: h("div", h("bdi", heading), choice, doubt),
    choice,
    showReading: (role) => say(choice.value ? "Detect" : `Detected: ${detected(role)}`),
    ask(roles) {
      const ways = roles.map((role) => quoted(labels[role]));
      say("Choose", `It could be ${ways.join(" or ")}.`);
    },
  };
}
