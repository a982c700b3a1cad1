// The form that adds an arm to a live session.

import { Problem } from "../common/api.js";
import { h } from "../common/dom.js";
import { quoted } from "../common/format.js";
import { form, percentInput, shareIn, showFields, textInput } from "../common/forms.js";
import { parseList } from "../common/typed.js";

const labelled = (label) => ({ required: true, ariaLabel: label, placeholder: label });

export function addArmForm(change, error) {
  let report;
  const name = textInput(labelled("Name of a new arm"));
  const vector = textInput(labelled("Its vector"));
  const share = percentInput(null, { ...labelled("Its share, in %"), min: 0.001, max: 99.999 });
  const value = textInput(labelled("Its value, as JSON"));
  const fields = new Map([vector, share, value].map((input) => [input, h("fieldset", input)]));
  const ifAsked = (input, read) => (fields.get(input).hidden ? undefined : read(input));

  async function add() {
    const arm = name.value.trim();
    if (!arm) throw new Problem("Give the new arm a name.");
    if (report.arms.some((known) => known.arm === arm && known.active)) {
      throw new Problem(`There is an arm named ${quoted(arm)} already.`);
    }
    await change("PUT", ["arms", arm], {
      vector: ifAsked(vector, () => parseList(vector.value, "Vector")),
      share: ifAsked(share, shareIn),
      value: ifAsked(value, parseValue),
    });
    node.reset();
  }

  const node = form("form.inline", error, add, name, ...fields.values(), h("button", "Add arm"));
  return {
    node,
    update(latest) {
      report = latest;
      node.hidden = Boolean(report.factors);
      showFields(fields.get(vector), Boolean(report.vector_size));
      showFields(fields.get(share), new Set(Object.values(report.policy.split ?? [])).size > 1);
      showFields(
        fields.get(value),
        report.arms.some((arm) => "value" in arm),
      );
      vector.placeholder = `Its ${report.vector_size} numbers, with commas`;
    },
  };
}

function parseValue({ value }) {
  try {
    return JSON.parse(value);
  } catch {
    throw new Problem('Its value: write true, false, a number, "text in quotes" or an object.');
  }
}
