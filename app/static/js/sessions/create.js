// The form for a new session.

import { createNew, Problem, sessionPath } from "../common/api.js";
import { h } from "../common/dom.js";
import { quoted } from "../common/format.js";
import {
  errorLine,
  field,
  folded,
  form,
  numberIn,
  numberInput,
  percentInput,
  repeated,
  select,
  shareIn,
  showFields,
  textInput,
} from "../common/forms.js";
import { sessionLink } from "../common/links.js";
import { parseName, splitList } from "../common/typed.js";
import { aimFields } from "./aim.js";
import { rampField, rewardWait } from "./fields.js";
import { forecastCard } from "./forecast.js";

const HOUR = 3600;
const HARMS = { min: "It must not rise", max: "It must not fall" };

export function createPage(choices, signal) {
  const name = textInput({ required: true, placeholder: "headline" });
  const arms = h("textarea", { required: true, rows: 3, placeholder: "control\nnew wording" });
  const [aim, reward, ramp] = [aimFields(choices), rewardFields(choices), rampField(1)];
  const guardrails = repeated("guardrail", guardrailRow);
  const segments = textInput({ placeholder: "country, device" });
  const error = errorLine();
  const armNames = () =>
    arms.value
      .split("\n")
      .map((line) => line.trim())
      .filter(Boolean);

  function read() {
    if (armNames().length < 2) throw new Problem("Arms: give at least two, each on its own line.");
    return { arms: armNames(), policy: aim.read(), reward: reward.read(), traffic: ramp.read() };
  }

  async function create() {
    const [session, body] = [parseName(name.value), read()];
    const metrics = new Map();
    for (const [metric, rule] of guardrails.items.map((row) => row.read())) {
      if (metrics.has(metric)) throw new Problem(`Guardrails: ${quoted(metric)} appears twice.`);
      metrics.set(metric, { ...rule, window: body.reward.window });
    }
    const attributes = splitList(segments.value, "Segments").map((each) => [each, "category"]);
    const more = {
      metrics: Object.fromEntries(metrics),
      attributes: Object.fromEntries(attributes),
    };
    await createNew(sessionPath(session), "session", { json: { ...body, ...more } });
    location.hash = sessionLink(session);
  }

  const fields = form(
    "form.card.stack",
    error,
    create,
    field("Name", name),
    field("Arms", arms, "The variants, one on each line. The first is the control."),
    aim.nodes,
    reward.nodes,
    h(
      "div",
      folded(
        "Guardrails and segments",
        h("p.hint", "A guardrail is an event, such as a crash, that no arm may make much worse."),
        guardrails.node,
        field("Segments", segments, "What your backend will say of a visitor."),
      ),
      folded("Ramp and policy", ramp.node, aim.own),
    ),
    error,
    h(
      "div.buttons",
      h("button.primary", "Create session"),
      h("a.button", { href: "#/" }, "Cancel"),
    ),
  );
  const forecast = forecastCard(read, signal);

  function update(event) {
    if (event?.target === name) return;
    aim.update(armNames());
    forecast.update(reward.update());
  }

  update();
  return h("div.pair.creating", { oninput: update }, fields, forecast.node);
}

function rewardFields(choices) {
  const [type, wait] = [select(choices.rewards), rewardWait(HOUR, choices)];
  const [low, high] = [numberInput({ required: true }), numberInput({ required: true })];
  const fallback = numberInput({ placeholder: "leave out" });
  const range = h(
    "fieldset.columns",
    field("Lowest", low),
    field("Highest", high),
    field("If none comes", fallback),
  );
  const cap = numberInput({ min: 0, placeholder: "no limit" });
  const capHint = "Near your largest ordinary order, so that one huge order cannot decide.";
  const capped = h("fieldset", field("Largest amount that counts", cap, capHint));
  const limits = () => ({
    low: numberIn(low),
    high: numberIn(high),
    default: numberIn(fallback) ?? null,
  });
  return {
    nodes: [field("Reward", type), range, capped, wait.node],
    update() {
      showFields(range, type.value === "bounded");
      showFields(capped, type.value === "revenue");
      return type.value;
    },
    read: () => ({
      type: type.value,
      window: wait.read(),
      ...(!range.hidden && limits()),
      ...(!capped.hidden && { cap: numberIn(cap) }),
    }),
  };
}

function guardrailRow() {
  const name = textInput({ required: true, placeholder: "crash" });
  const [goal, tolerance] = [select(HARMS), percentInput(0.1, { required: true, max: "" })];
  const fields = [field("Event", name), field("Rule", goal), field("By over, in %", tolerance)];
  return {
    node: h("div.wrapped", fields),
    read: () => [name.value.trim(), { goal: goal.value, tolerance: shareIn(tolerance) }],
  };
}
