// Planning a study: the form, and beside it the design, which can then be saved.

import { bodyWithPool, call, createNew, studyPath } from "../common/api.js";
import { h } from "../common/dom.js";
import { draftPage } from "../common/drafts.js";
import { plural } from "../common/format.js";
import { errorLine, field, form, textInput } from "../common/forms.js";
import { studyLink } from "../common/links.js";
import { parseName } from "../common/typed.js";
import { workbench } from "../common/workbench.js";
import { isContinuous } from "./levels.js";
import { planForm } from "./plan-form.js";
import { previewCards } from "./preview.js";
import { forgetUnsaved } from "./unsaved.js";

const PROOF_SECONDS = 15;

export const planningPage = draftPage("study", (choices, discard) => {
  const plan = planForm(choices);
  const name = textInput({ required: true, placeholder: "bread" });

  async function solve(signal) {
    const { file, design, study } = plan.read();
    if (study.aim === "best")
      return [searchCard(design, savingForm({ ...design, ...study }, file))];

    async function preview(request) {
      const body = bodyWithPool({ ...request, prediction_variance: true }, file);
      const found = await call("POST", "v1/designs", { ...body, signal }).catch(plan.table.ask);
      plan.table.columns.showReading(found.read_as);
      const saving = savingForm({ ...request, ...study }, file);
      const cards = previewCards(
        request,
        found,
        { saving, prove: isProvable(request) && prove },
        signal,
      );

      async function prove() {
        const proven = await preview({ time_limit: PROOF_SECONDS, ...request, prove: true });
        cards[0].parentNode.replaceChildren(...proven);
        proven[0].focus();
      }
      return cards;
    }
    return preview(design);
  }

  function savingForm(fields, file) {
    const refusal = errorLine();
    async function save() {
      const study = parseName(name.value);
      await createNew(studyPath(study), "study", bodyWithPool(fields, file)).catch(plan.table.ask);
      discard();
      forgetUnsaved(study);
      location.hash = studyLink(study);
    }
    const row = h("div.inline", name, h("button.primary", "Save as a study"));
    const hint = "A study keeps the plan, gives you the run sheet, and takes the results.";
    return form("form.stack", refusal, save, field("Name", row, hint), refusal);
  }

  const { node, fields } = workbench({
    controls: plan.nodes,
    verb: "Plan the runs",
    invitation: [
      "No runs yet",
      "Type your factors, and press Plan the runs. Nothing is stored until you save.",
    ],
    isEmpty: plan.isEmpty,
    fillInExample: plan.fillInExample,
    onedit: plan.update,
    solve,
  });
  plan.table.catchDropsIn(fields);
  return node;
});

/** Whether the server's proof takes this design: it needs a list of all that could be run. */
function isProvable({ factors = {}, criterion, budget, blocks, center_points: centres, mixture }) {
  const isListed = !Object.values(factors).some(isContinuous);
  return (
    isListed && budget && ["D", "A", "I"].includes(criterion) && !(blocks || centres || mixture)
  );
}

function searchCard({ budget }, saving) {
  const first = budget ? plural(budget, "run") : "a few runs";
  return h(
    "section.card.stack",
    { tabIndex: -1, ariaLabel: "The design" },
    h("p.verdict", `The search starts with ${first} that are spread out.`),
    h(
      "p.muted",
      "Save it to see them. Once you have entered their results, each further round goes where the best is likely to be.",
    ),
    saving,
  );
}
