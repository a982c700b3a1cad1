// The form for a new session.

import { createNew, Problem, sessionPath } from "../common/api.js";
import { h, setText } from "../common/dom.js";
import { draftPage } from "../common/drafts.js";
import { moment } from "../common/format.js";
import {
  cardChoice,
  errorLine,
  field,
  folded,
  form,
  group,
  numberIn,
  numberInput,
  positiveInput,
  radios,
  select,
  showFields,
  textInput,
} from "../common/forms.js";
import { sessionLink } from "../common/links.js";
import { parseName, splitList } from "../common/typed.js";
import { aimFields } from "./aim.js";
import { newGuardrails, rampField, rewardWait } from "./fields.js";
import { forecastCard } from "./forecast.js";

const [HOUR, WEEK] = [3600, 604_800];
const GOALS = { max: "Higher is better", min: "Lower is better" };
const LIVES = {
  lasting: [
    "For good",
    "Like a new checkout. It must win over a whole week, and not just while it is new.",
  ],
  brief: ["For a short while", "Like a headline or one mailing. Winning now is enough."],
};
const AGGREGATES = { first: "The first", mean: "Their mean", max: "The largest", sum: "Their sum" };

export const createPage = draftPage("session", (choices, discard) => {
  const name = textInput({ required: true, placeholder: "headline" });
  const arms = h("textarea", { required: true, rows: 3, placeholder: "control\nnew wording" });
  const [aim, reward, ramp] = [aimFields(choices), rewardFields(choices), rampField(1)];
  const [life, guardrails] = [lifeField(), newGuardrails()];
  const segments = textInput({ placeholder: "country, device" });
  const error = errorLine();
  const armNames = () =>
    arms.value
      .split("\n")
      .map((line) => line.trim())
      .filter(Boolean);

  function read() {
    if (armNames().length < 2) throw new Problem("Arms: give at least two, each on its own line.");
    return {
      arms: armNames(),
      policy: aim.read(),
      reward: reward.read(),
      duration: life.read(),
      traffic: ramp.read(),
    };
  }

  async function create() {
    const [session, body] = [parseName(name.value), read()];
    const attributes = splitList(segments.value, "Segments").map((each) => [each, "category"]);
    const more = {
      metrics: guardrails.read(body.reward.window),
      attributes: Object.fromEntries(attributes),
    };
    await createNew(sessionPath(session), "session", { json: { ...body, ...more } });
    discard();
    location.hash = sessionLink(session);
  }

  const fields = form(
    "form.card.stack",
    error,
    create,
    field("Name", name),
    field("Arms", arms, "The variants, one on each line. The first is the control."),
    reward.nodes,
    life.node,
    aim.nodes,
    h(
      "div",
      folded(
        "Guardrails and segments",
        h(
          "p.hint",
          "A guardrail is something else that you measure, and that no arm may make much worse.",
        ),
        guardrails.node,
        field("Segments", segments, "What your backend will say of a visitor."),
      ),
      folded("Ramp and policy", ramp.node, aim.own),
    ),
    error,
    h(
      "div.buttons",
      h("button.primary", "Create session"),
      h("a.button", { href: "#/", onclick: discard }, "Cancel"),
    ),
  );
  const forecast = forecastCard(read);

  function update(event) {
    if (event?.target === name) return;
    aim.update(armNames());
    life.update();
    forecast.update(reward.update());
  }

  update();
  return h("div.pair.creating", { oninput: update }, fields, forecast.node);
});

/** How long the winner will be kept, from which follows how long the test must run. */
function lifeField() {
  const [life, when] = [cardChoice("You will keep the winner", LIVES), h("p.hint")];
  const read = () => (life.value === "lasting" ? WEEK : 0);
  return {
    node: group("You will keep the winner", life, when),
    read,
    update() {
      const day = moment(Date.now() + 1000 * read());
      const text = read()
        ? `Advice can first come after a week of traffic: on ${day}, if visitors come from now on.`
        : "Advice can come as soon as the evidence is enough.";
      setText(when, text);
    },
  };
}

function rewardFields(choices) {
  const [type, wait] = [select(choices.rewards), rewardWait(HOUR, choices)];
  const [goal, aggregate] = [radios("toggle", "Which way is better", GOALS), select(AGGREGATES)];
  const several = h("fieldset", field("Of a visitor's several values, count", aggregate));
  const [low, high] = [numberInput({ required: true }), numberInput({ required: true })];
  const fallback = numberInput({ placeholder: "leave out" });
  const range = h(
    "fieldset.columns",
    field("Lowest", low),
    field("Highest", high),
    field("If none comes", fallback),
  );
  const cap = positiveInput({ placeholder: "no limit" });
  const capHint = "Near your largest ordinary order, so that one huge order cannot decide.";
  const capped = h("fieldset", field("Largest amount that counts", cap, capHint));
  const limits = () => ({
    low: numberIn(low),
    high: numberIn(high),
    default: numberIn(fallback) ?? null,
  });
  return {
    nodes: [h("div.field", field("Reward", type), goal), range, capped, several, wait.node],
    update() {
      showFields(range, type.value === "bounded");
      showFields(capped, type.value === "revenue");
      showFields(several, type.value === "real");
      return type.value;
    },
    read: () => ({
      type: type.value,
      goal: goal.value,
      window: wait.read(),
      ...(!several.hidden && { aggregate: aggregate.value }),
      ...(!range.hidden && limits()),
      ...(!capped.hidden && { cap: numberIn(cap) }),
    }),
  };
}
