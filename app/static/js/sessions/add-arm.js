// The form that adds an arm to a live session.

import { Problem } from "../common/api.js";
import { h } from "../common/dom.js";
import { form, parseList, showFields, textInput } from "../common/forms.js";

export function addArmForm(change, error) {
  let report;
  const name = textInput({
    required: true,
    ariaLabel: "Name of a new arm",
    placeholder: "Name of a new arm",
  });
  const vector = textInput({ required: true, ariaLabel: "Its vector" });
  const vectorField = h("fieldset", vector);

  async function add() {
    const arm = name.value.trim();
    if (!arm) throw new Problem("Give the new arm a name.");
    if (report.arms.some((known) => known.arm === arm && known.active)) {
      throw new Problem(`There is an arm named “${arm}” already.`);
    }
    await change(
      "PUT",
      ["arms", arm],
      vectorField.hidden ? {} : { vector: parseList(vector.value, "Vector") },
    );
    node.reset();
  }

  const node = form("form.inline", error, add, name, vectorField, h("button", "Add arm"));
  return {
    node,
    update(latest) {
      report = latest;
      showFields(vectorField, Boolean(report.vector_size));
      vector.placeholder = `Its ${report.vector_size} numbers, with commas`;
    },
  };
}
