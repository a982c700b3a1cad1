// Planning a study: the form, and beside it the design, which can then be saved.

import { call, createNew, formOf, studyPath } from "../common/api.js";
import { button, card, h } from "../common/dom.js";
import { announce, errorLine, field, form, textInput } from "../common/forms.js";
import { studyLink } from "../common/links.js";
import { parseName } from "../common/typed.js";
import { planForm } from "./plan-form.js";
import { previewCards } from "./preview.js";

// Kept until it is saved, so that a look at another page does not lose a half-typed plan.
let draft;

export const planningPage = (choices) => (draft ??= workbench(choices));

const bodyOf = (fields, file) =>
  file ? { form: formOf({ ...fields, arms: file }) } : { json: fields };

function workbench(choices) {
  let showing = new AbortController();
  const [plan, error] = [planForm(choices), errorLine()];
  const submit = h("button.primary", "Plan the runs");
  // Hanging up frees the server's worker.
  const stop = Object.assign(
    button("button", "Stop", () => showing.abort()),
    { hidden: true },
  );
  const example = button("button", "Try an example", () => {
    plan.fillInExample();
    announce(fields);
    fields.requestSubmit(submit);
  });
  const invitation = "Type your factors, and press Plan the runs. You see them before you save.";
  const result = h("div.stack", card("No runs yet", invitation, h("div.buttons", example)));
  const name = textInput({ required: true, placeholder: "bread" });

  async function solve() {
    const { file, design, study } = plan.read();
    showing.abort();
    const { signal } = (showing = new AbortController());
    stop.hidden = false;
    try {
      const request = bodyOf({ ...design, prediction_variance: true }, file);
      const found = await call("POST", "v1/designs", { ...request, signal });
      const saving = savingForm(bodyOf({ ...design, ...study }, file));
      result.replaceChildren(...previewCards(design, found, saving, signal));
      result.firstChild.focus();
    } finally {
      if (document.activeElement === stop) submit.focus();
      stop.hidden = true;
    }
  }

  function savingForm(body) {
    const refusal = errorLine();
    async function save() {
      const study = parseName(name.value);
      await createNew(studyPath(study), "study", body);
      showing.abort();
      draft = undefined;
      location.hash = studyLink(study);
    }
    const row = h("div.inline", name, h("button.primary", "Save as a study"));
    const hint = "A study keeps the plan, gives you the run sheet, and takes the results.";
    return form("form.stack", refusal, save, field("Name", row, hint), refusal);
  }

  const fields = form(
    "form.card.stack",
    error,
    solve,
    plan.nodes,
    error,
    h("div.buttons", submit, stop),
  );
  fields.oninput = ({ target }) => {
    plan.update(target);
    example.hidden = !plan.isEmpty();
    showing.abort();
    if (result.contains(example)) return;
    result.replaceChildren(card("The plan has changed", "Press Plan the runs to see its runs."));
  };
  plan.catchDropsIn(fields);
  return h("div.workbench", fields, result);
}
