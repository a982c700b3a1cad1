// A test that ran elsewhere: its file becomes the same advice that a session gives.

import { call, formOf, Problem } from "../common/api.js";
import { h, pageHeading } from "../common/dom.js";
import {
  checkbox,
  errorLine,
  field,
  folded,
  latestOnly,
  select,
  setOptions,
  textInput,
} from "../common/forms.js";
import { headingsOf, likelyColumn, tableInput } from "../common/table-input.js";
import { resultFields } from "./results.js";
import { comparisonCards } from "./scorecard.js";

// `main` is no field of a request: that column comes first in `response`.
const ROLES = {
  arm: "The arm",
  main: "The result that decides",
  response: "Another result",
  unit: "The visitor's id",
  count: "The visitors in the row",
  period: "A day or stage",
  covariates: "Measured beforehand",
  probability: "The chance of its arm",
  metric: "The row's metric",
  variance: "The row's variance",
  ignore: "Not used",
};
const ARMS = /^(arm|variant|variation|group|version|treatment|bucket)$/i;
const CONTROLS = /^(control|old|original|baseline|current|a)$/i;
const RESULTS = /^(reward|convert|conversion|click|bought|purchase|order|revenue|success)/i;
const EMPTY = { "": "Leave out, if they are few", zero: "Count as 0", skip: "Leave out" };
const TOTALS = { "": "Detect", false: "Each row's own", true: "The totals so far" };

export function comparePage() {
  let columns, options;
  const [error, answer, stated, more] = [
    errorLine(),
    h("div.stack"),
    h("div.stack"),
    h("div.stack"),
  ];

  /** Each file starts with a fresh form, so that nothing said of the last one is applied to it. */
  async function open(stop) {
    for (const node of [stated, more]) node.replaceChildren();
    ({ columns } = await table.describe(stop));
    const isFew = ({ values, is_numeric: isNumeric }) => values?.length > 1 && !isNumeric;
    table.columns.reset(headingsOf(columns), [
      [likelyColumn(columns, RESULTS, columns.at(-1)), "main"],
      [likelyColumn(columns, ARMS, columns.find(isFew)), "arm"],
    ]);
    options = optionFields(columns);
    stated.append(...options.nodes);
    more.append(...options.moreNodes);
  }

  async function ask(stop) {
    if (!columns) await open(stop);
    const form = formOf({ table: table.file, ...options.read(table.read()) });
    return call("POST", "v1/comparisons", { form, signal: stop });
  }

  const compare = latestOnly(answer, error, async (superseded) => {
    answer.replaceChildren();
    if (!table.file) return;
    const isNewFile = !columns;
    const comparison = await ask(superseded).catch((failure) =>
      table.ask(failure, options?.controlFor),
    );
    table.columns.showReading(comparison.read_as);
    options.follow(comparison);
    answer.append(...comparisonCards(comparison, options.hasGoal));
    // On a phone the answer is below the whole form.
    if (isNewFile) answer.firstChild.scrollIntoView({ block: "nearest" });
  });

  const table = tableInput({
    roles: ROLES,
    note: "A row for each visitor, totals for each arm, or a session's log.",
    onfile() {
      columns = undefined;
      compare();
    },
  });
  table.worksheet.onchange = () => (columns = undefined);
  const fields = h(
    "div.stack",
    { onchange: compare },
    table.columns.node,
    stated,
    folded("More options", more, table.readingNode),
  );
  const page = h(
    "div.stack",
    pageHeading("Compare a finished test"),
    h(
      "div.workbench",
      h("section.card.stack", table.dropNode, fields),
      h("div.stack", error, answer),
    ),
  );
  table.catchDropsIn(page);
  return page;
}

function optionFields(columns) {
  let arms, judged;
  const results = resultFields(headingsOf(columns));
  const [control, missing, cumulative] = [select([]), select(EMPTY), select(TOTALS)];
  const split = textInput({ placeholder: "50, 50" });
  const once = checkbox("I looked only once, when I had planned to");

  function offerControls(arm) {
    if (arms === (arms = arm)) return;
    const names = columns.find(({ heading }) => heading === arm)?.values ?? [];
    setOptions(
      control,
      [["", "The first in sorted order"], ...names],
      names.find((name) => CONTROLS.test(name)),
    );
  }

  /** The request, from the columns' `roles` and from these fields. */
  function read({ main, response: others = [], ...roles }) {
    const responses = main ? [main, ...others] : others;
    if (judged !== (judged = JSON.stringify([responses, roles.metric]))) results.show(responses);
    offerControls(roles.arm);
    if (!roles.arm || !main)
      throw new Problem("Under “Columns”, mark the arm, and the result that decides.");
    const typed = Object.entries({ control, missing, cumulative, split })
      .map(([name, input]) => [name, input.value.trim()])
      .filter(([, value]) => value);
    const fields = {
      ...roles,
      ...Object.fromEntries(typed),
      ...results.read(),
      peeked: !once.checked,
    };
    fields.split &&= fields.split.replace(/\s*[/:;]\s*/g, ",").replaceAll("%", "");
    return { ...fields, response: others.length ? responses : main };
  }

  return {
    nodes: [
      results.node,
      field("Control", control),
      field("Intended split", split, "The control first. With it, lost visitors are noticed."),
    ],
    moreNodes: [
      once,
      h("div.columns", field("Empty results", missing), field("Totals", cumulative)),
    ],
    read,
    hasGoal: results.hasGoal,
    /** In a long table the results are not columns, so only the answer can name them. */
    follow: ({ responses }) => responses && results.show(Object.keys(responses)),
    controlFor: (name, column) => ({ missing, cumulative, per: results.divisorOf(column) })[name],
  };
}
