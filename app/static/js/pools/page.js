// A pool of arms: the form that takes its vectors, and beside it the optimal design.

import { bodyWithPool, call, Problem } from "../common/api.js";
import { curl, curlWithPool } from "../common/curl.js";
import { h, saveFile } from "../common/dom.js";
import { draftPage } from "../common/drafts.js";
import {
  announce,
  cardChoice,
  checkbox,
  field,
  folded,
  group,
  numberIn,
  numberInput,
  select,
} from "../common/forms.js";
import { tableInput } from "../common/table-input.js";
import { workbench } from "../common/workbench.js";
import { designCards } from "./design.js";

const PATH = "v1/designs";
const CRITERIA = {
  D: ["D: all the coefficients together", "The usual choice. It does not depend on your units."],
  G: ["G: the worst prediction", "No arm is predicted badly. It has the same weights as D."],
  A: ["A: the average coefficient", "The smallest total variance of the coefficients."],
  E: ["E: the worst direction", "No combination of the coefficients is left vague."],
};
const ROLES = { numbers: "Part of the vector", ignore: "Not used" };
const HEADERS = { "": "Detect", true: "Headings", false: "An arm" };
const LABELS = { budget: "Budget", intercept: "Add a column of ones" };
const EXAMPLE = `dose,x,x²
none,-1,1
low,-0.5,0.25
medium,0,0
high,0.5,0.25
highest,1,1`;
const LONGEST_IN_A_COMMAND = 2000; // characters

export const poolPage = draftPage("pool", () => {
  const pool = poolFields();
  const criterion = cardChoice("Criterion", CRITERIA);
  const budget = numberInput({ min: 1, step: 1, value: 100, placeholder: "only weights" });
  const intercept = checkbox("Add a column of ones (an intercept)");
  const exact = checkbox("Spend exactly the budget, and do not round up");

  async function solve(signal) {
    const { file, arms, stated, command } = await pool.read();
    const fields = {
      ...stated,
      criterion: criterion.value,
      budget: numberIn(budget),
      intercept: intercept.checked,
      rounding: exact.checked ? "exact" : undefined,
    };
    const send = (more, options) =>
      call("POST", PATH, {
        ...bodyWithPool({ arms, ...fields, ...more }, file),
        labels: LABELS,
        signal,
        ...options,
      });
    const design = await send({ sensitivity: true }).catch(pool.ask);
    pool.columns.showReading(design.read_as);
    const sheet = { accept: "text/csv", read: (answer) => answer.blob() };
    const download = async () => saveFile("runs.csv", await send({}, sheet));
    return designCards(design, command(fields), download, signal);
  }

  const { node, fields } = workbench({
    controls: [
      pool.nodes,
      intercept,
      group("What to make precise", criterion),
      field("Budget", budget, "How many pulls (measurements) you can afford."),
      folded("More options", exact, pool.moreNodes),
    ],
    verb: "Find the design",
    invitation: [
      "No design yet",
      "Give each arm's vector of features. You get the share of your pulls that each arm should have, with a proof that no other shares are better.",
    ],
    isEmpty: pool.isEmpty,
    fillInExample() {
      pool.type(EXAMPLE);
      intercept.firstChild.checked = true;
    },
    solve,
  });
  pool.catchDropsIn(fields);
  return node;
});

/** The vectors, from what was pasted or dropped last. */
function poolFields() {
  const typed = h("textarea.vectors", {
    rows: 6,
    spellcheck: false,
    placeholder: "1, -1\n1, 0\n1, 1",
  });
  const header = select(HEADERS);
  const table = tableInput({
    roles: ROLES,
    prompt: "Or drop a CSV, .xlsx, Parquet or .npy file here",
    alsoAccepts: ",.npy,.json",
    onfile() {
      typed.value = header.value = "";
      announce(table.dropNode);
    },
  });
  typed.oninput = table.forget;

  /** The `file` or the `arms`, what is `stated` of them, and the `command(fields)` that sends them. */
  async function read() {
    const { file } = table;
    const text = (
      file?.name.toLowerCase().endsWith(".json") ? await file.text() : typed.value
    ).trim();
    if (/^[[{]/.test(text)) {
      const arms = parseVectors(text);
      return { arms, command: (fields) => curl("POST", PATH, { arms, ...fields }) };
    }
    if (!file && !text) throw new Problem("Arms: paste their vectors, or drop a file.");
    const source = file ?? (text.length > LONGEST_IN_A_COMMAND ? { name: "pool.csv" } : { text });
    return {
      file: file ?? new File([text], "pool.csv"),
      stated: { ...table.read(), header: header.value || undefined },
      command: (fields) => curlWithPool(PATH, fields, { name: source.name, text }),
    };
  }

  const hint = "One arm on each line, with its name first if it has one. JSON will do too.";
  return {
    nodes: [field("Arms", typed, hint), table.dropNode],
    moreNodes: [field("First row", header), table.readingNode, table.columns.node],
    read,
    ask: table.ask,
    columns: table.columns,
    catchDropsIn: table.catchDropsIn,
    isEmpty: () => !table.file && !typed.value.trim(),
    type: (text) => (typed.value = text),
  };
}

function parseVectors(text) {
  let parsed;
  try {
    parsed = JSON.parse(text);
  } catch (error) {
    throw new Problem(`Arms: this starts like JSON, but is not (${error.message}).`);
  }
  const isRequest = typeof parsed.arms === "object" && typeof parsed.arms?.[0] !== "number";
  if (isRequest && Object.keys(parsed).length > 1) {
    throw new Problem(
      "Arms: this is a whole request; give only its arms, and choose the rest below.",
    );
  }
  return isRequest ? parsed.arms : parsed;
}
