// The part of the form that says what could be run: factors and a model, or a file.

import { Problem } from "../common/api.js";
import { h } from "../common/dom.js";
import { field, select, showFields, textInput, toggle } from "../common/forms.js";
import { factorRows } from "./factors.js";
import { fileDrop } from "./file-drop.js";

const MODELS = {
  linear: "Main effects",
  interactions: "Main effects and interactions",
  quadratic: "Quadratic, with curvature",
  formula: "A formula",
};
const DETECTED = { "": "Detect", true: "Yes", false: "No" };

export function poolFields() {
  let file;
  const source = toggle("Candidates", { factors: "Type factors", file: "Use a file" }, showChosen);
  const factors = factorRows();
  const model = Object.assign(select(MODELS), { onchange: showChosen });
  const formula = textInput({ required: true, placeholder: "temp * flour + I(temp^2)" });
  const formulaField = h("fieldset", field("Formula", formula));
  const typed = h("fieldset.stack", factors.node, field("Model", model), formulaField);

  const drop = fileDrop("Drop a CSV here, or choose one", ".csv,.tsv,.txt,.npy", (chosen) => {
    file = chosen;
    choose("file");
  });
  const layout = { header: select(DETECTED), names: select(DETECTED) };
  const uploaded = h(
    "fieldset.stack",
    h(
      "div.field",
      drop.node,
      h("p.hint", "One candidate on each row, and a column for each feature."),
    ),
    h("div.columns", field("Header row", layout.header), field("Column of names", layout.names)),
  );

  function showChosen() {
    showFields(typed, source.value === "factors");
    showFields(uploaded, source.value === "file");
    showFields(formulaField, model.value === "formula");
  }

  function choose(value) {
    source.querySelector(`[value=${value}]`).checked = true;
    showChosen();
  }

  function fillInExample() {
    factors.fillInExample();
    model.value = "quadratic";
    choose("factors");
  }

  /** The factors and their model as a request's fields; none for a file. */
  function readModel() {
    if (typed.hidden) return {};
    return { factors: factors.read(), model: formulaField.hidden ? model.value : formula.value };
  }

  /** The request's fields, and the file if that is the pool. */
  function read() {
    if (uploaded.hidden) return { fields: readModel() };
    if (!file) throw new Problem("Choose a file of candidates first.");
    const stated = Object.entries(layout).filter(([, choice]) => choice.value);
    return {
      file,
      fields: Object.fromEntries(stated.map(([name, choice]) => [name, choice.value === "true"])),
    };
  }

  showChosen();
  return {
    nodes: [source, typed, uploaded],
    read,
    readModel,
    fillInExample,
    catchDropsIn: drop.catchDropsIn,
  };
}
