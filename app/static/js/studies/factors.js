// The rows in which factors and their levels are typed.

import { Problem } from "../common/api.js";
import { h } from "../common/dom.js";
import { quoted } from "../common/format.js";
import { repeated, textInput } from "../common/forms.js";
import { describeLevels, isNumeric, levelsOf, parseLevels } from "./levels.js";

const EXAMPLE = [
  ["temp", "150 to 200"],
  ["minutes", "20, 30, 40"],
  ["flour", "rye, wheat"],
];

/** A factor is `{id, name, spec}`. Its `id` outlasts a change of name. */
export function factorRows() {
  const rows = repeated("factor", () => factorRow(EXAMPLE[rows.items.length] ?? ["", ""]));
  const filled = () => rows.items.filter((row) => !row.isEmpty());

  function read() {
    const factors = new Map();
    for (const { name, spec } of filled().map((row) => row.read())) {
      if (factors.has(name)) throw new Problem(`Factors: ${quoted(name)} appears twice.`);
      factors.set(name, spec);
    }
    if (!factors.size) throw new Problem("Factors: give at least one, with its levels.");
    return Object.fromEntries(factors);
  }

  function fillInExample() {
    EXAMPLE.forEach((texts, place) => (rows.items[place] ?? rows.add()).fill(...texts));
  }

  rows.add();
  rows.add();
  const labels = h(
    "div.factor.label",
    { ariaHidden: true },
    h("span", "Factor"),
    h("span", "Levels, or a range"),
  );
  return {
    node: h("div.field", labels, rows.node),
    read,
    fillInExample,
    isEmpty: () => !filled().length,
    /** Those that make sense so far. Each row then says how it was read. */
    update: () => rows.items.map((row) => row.update()).filter(Boolean),
  };
}

function factorRow([nameHint, levelsHint]) {
  const name = textInput({ ariaLabel: "Factor", placeholder: nameHint });
  const levels = textInput({ ariaLabel: "Levels", placeholder: levelsHint });
  const reading = h("p.hint");
  const node = h("div.factor", name, levels, reading);

  function read() {
    const [typed, text] = [name.value.trim(), levels.value.trim()];
    if (!typed) throw new Problem(`Factors: the levels ${quoted(text)} need a name.`);
    const { spec, unit } = parseLevels(text, typed);
    return { id: node, name: unit && !typed.includes("(") ? `${typed} (${unit})` : typed, spec };
  }

  function update() {
    try {
      const factor = read();
      const { spec } = factor;
      const kind = !levelsOf(spec) ? "anywhere from" : isNumeric(spec) ? "numbers" : "categories";
      reading.textContent = `${factor.name}: ${kind} ${describeLevels(spec)}`;
      return factor;
    } catch (problem) {
      if (!(problem instanceof Problem)) throw problem;
      reading.textContent = "";
      return undefined;
    }
  }

  const fill = (...texts) => ([name.value, levels.value] = texts);
  return { node, read, update, fill, isEmpty: () => !(name.value + levels.value).trim() };
}
