// The rows in which factors and their levels are typed.

import { Problem } from "../common/api.js";
import { button, h } from "../common/dom.js";
import { parseList, textInput } from "../common/forms.js";

export const EXAMPLE = { temp: [150, 175, 200], minutes: [20, 30, 40], flour: ["rye", "wheat"] };

export function factorRows() {
  const rows = h("div.factors");
  const add = button("button.quiet", "Add a factor", () => addRow().querySelector("input").focus());

  function addRow(name = "", levels = "") {
    const remove = button("button.quiet", "×", () => {
      row.remove();
      add.focus();
    });
    remove.ariaLabel = remove.title = "Remove this factor";
    const [hintName, hintLevels] = Object.entries(EXAMPLE)[rows.children.length] ?? ["", []];
    const row = h(
      "div",
      textInput({ ariaLabel: "Factor", value: name, placeholder: hintName }),
      textInput({ ariaLabel: "Levels", value: levels, placeholder: hintLevels.join(", ") }),
      remove,
    );
    rows.append(row);
    return row;
  }

  function fillInExample() {
    rows.replaceChildren();
    for (const [name, levels] of Object.entries(EXAMPLE)) addRow(name, levels.join(", "));
  }

  function read() {
    const factors = new Map();
    for (const row of rows.children) {
      const [name, levels] = [...row.querySelectorAll("input")].map((input) => input.value.trim());
      if (!name && !levels) continue;
      if (!name) throw new Problem(`Factors: the levels “${levels}” need a name.`);
      if (factors.has(name)) throw new Problem(`Factors: “${name}” appears twice.`);
      factors.set(name, parseLevels(levels, name));
    }
    if (!factors.size) throw new Problem("Factors: give at least one, with its levels.");
    return Object.fromEntries(factors);
  }

  addRow();
  addRow();
  const labels = h(
    "div.factors",
    { ariaHidden: true },
    h("div.label", h("span", "Factor"), h("span", "Levels, with commas")),
  );
  return { node: h("div.field", labels, rows, h("div.buttons", add)), read, fillInExample };
}

function parseLevels(text, name) {
  const levels = parseList(text, name);
  if (levels.length < 2) {
    throw new Problem(`${name}: give at least two levels, with commas between them.`);
  }
  const word = levels.find((level) => typeof level === "string");
  if (word && levels.some((level) => typeof level === "number")) {
    throw new Problem(
      `${name}: “${word}” is not a number; if these are categories, quote the numbers.`,
    );
  }
  return levels;
}
