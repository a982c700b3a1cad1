// What a report advises, in a few words, and the lift that it rests on.

import { badge, h } from "../common/dom.js";
import { duration, exactPercent, moment, quoted } from "../common/format.js";
import { intervalText } from "../common/tables.js";
import { reworded } from "../common/wording.js";
import { effectFormat, effectOf, measureOf } from "./lifts.js";

const isActive = (arm) => arm.active !== false;

/** The names of the guardrails at which an arm has this `status`, in a session or a comparison. */
export function guardrailsOf({ metrics, responses }, name, status) {
  return Object.entries(metrics ?? responses ?? {})
    .filter(([, { arms }]) =>
      arms.some(({ arm, guardrail }) => arm === name && guardrail === status),
    )
    .map(([metric]) => metric);
}

/** The names of the active arms that have breached a guardrail. */
export function breaching({ arms, metrics, responses }) {
  const rows = Object.values(metrics ?? responses ?? {}).flatMap((metric) => metric.arms);
  const names = new Set(rows.filter((row) => row.guardrail === "breached").map(({ arm }) => arm));
  return arms.filter((arm) => isActive(arm) && names.has(arm.arm)).map(({ arm }) => arm);
}

/**
 * When a running session's advice can first come, or nothing once that is past or said elsewhere.
 * `started` is about when its traffic began, if that is known.
 */
export function firstAdvice({ advice, serve, control, duration: needed }, started) {
  if (serve !== null || control === null || advice.stop || advice.earliest || !needed) return "";
  const reason = `Advice to ship needs ${duration(needed)} of traffic`;
  if (!started) return `${reason}, counted from the first visitors.`;
  const earliest = new Date(started).getTime() + 1000 * needed;
  return earliest > Date.now() ? `${reason}, so it can first come around ${moment(earliest)}.` : "";
}

/** The name of the only active arm, if there is no other and it does no harm. */
export function lastArm(report) {
  const active = report.arms.filter(isActive);
  return active.length === 1 && !breaching(report).length ? active[0].arm : undefined;
}

/** Its `state`, a `tone` for that, and a `headline`. A comparison is a test that is over. */
export function standing(report) {
  const { advice, serve, control, decisions } = report;
  const [arm, broken] = [quoted(advice.arm), breaching(report)];
  const is = (state, tone, headline) => ({ state, tone, headline });
  if (serve) return is("Concluded", "", `Everyone gets ${quoted(serve)}.`);
  if (lastArm(report))
    return is("One arm left", "warning", `Only ${quoted(lastArm(report))} is left.`);
  if (advice.reason === "winner") {
    return is("Winner", "good", advice.arm === control ? `Keep ${arm}.` : `Ship ${arm}.`);
  }
  if (advice.stop) return is("Safe to stop", "good", `You can stop, and serve ${arm}.`);
  if (broken.length) return is("Guardrail broken", "bad", `Do not ship ${quoted(broken[0])}.`);
  if (advice.reason === "guardrail") {
    const headline =
      decisions === undefined ? `${arm} is not proven safe.` : `Do not ship ${arm} yet.`;
    return is("Not proven safe", "warning", headline);
  }
  if (advice.reason === "doubt") return is("In doubt", "warning", "Do not act on these figures.");
  if (advice.reason === "too_short")
    return is("Too soon", "", `Keep it running until ${moment(advice.earliest)}.`);
  if (advice.reason === "unsteady") return is("Not steady", "warning", "Keep it running.");
  if (decisions === undefined) return is("No winner", "", "This test does not settle it.");
  if (!decisions && advice.arm === null)
    return is("Waiting for traffic", "", "Nothing to say yet.");
  const personalises = report.context_size || report.personalising;
  return is(
    "Running",
    "",
    personalises ? "Each visitor gets their own best arm." : "Keep it running.",
  );
}

/** The arm whose lift matters most: the advised one, or else the control's best rival. */
export function featured(report) {
  const measure = measureOf(report.reward);
  const size = (arm) => effectOf(arm, measure).mean;
  const rivals = report.arms.filter((arm) => isActive(arm) && size(arm) !== null);
  const named = report.serve ?? (report.advice.stop ? undefined : breaching(report)[0]);
  const advised = rivals.find(({ arm }) => arm === (named ?? report.advice.arm));
  const sign = report.reward.goal === "min" ? -1 : 1;
  return advised ?? rivals.toSorted((a, b) => sign * (size(b) - size(a)))[0];
}

/** The featured arm's `name`, and its `size` and `interval` as text. Undefined if there is none. */
export function featuredLift(report) {
  const [arm, measure] = [featured(report), measureOf(report.reward)];
  if (!arm) return undefined;
  const effect = effectOf(arm, measure);
  const format = effectFormat([effect], measure);
  return { name: arm.arm, size: format(effect.mean), interval: intervalText(effect, format) };
}

/** What a session's page and a comparison's lead with. */
export function adviceNodes(report) {
  const [{ state, tone, headline }, lift] = [standing(report), featuredLift(report)];
  const confidence = exactPercent(1 - (report.alpha ?? 0.05));
  // A large gain under “Do not ship” must not be read as the whole story.
  const scope = breaching(report).includes(lift?.name) ? ", on the reward alone" : "";
  const direction = report.reward.goal === "min" ? ", where lower is better" : "";
  return [
    h("div.lead", h("h2.headline", headline), badge(state, tone)),
    lift &&
      h(
        "dl.lift",
        h("dt", `${quoted(lift.name)} against ${quoted(report.control)}${scope}${direction}`),
        h("dd.figure", lift.size),
        h("dd.muted", `${confidence} interval: ${lift.interval}`),
      ),
    h("p.muted.reasons", reworded(report.verdict)),
  ];
}
