// The advice, the way to follow it, and the session's totals.

import { figures, h, setChildren, setText } from "../common/dom.js";
import { count, number, plural, quoted } from "../common/format.js";
import { actionButton } from "../common/forms.js";
import { reworded } from "../common/wording.js";
import { adviceNodes, breaching, firstAdvice, lastArm } from "./advice.js";

/** `charts` gives the chart of the lift, and when the traffic began. */
export function summaryCard(actions, charts, error) {
  let step;
  const [advice, totals, reason] = [h("div.stack.tight"), h("dl.figures"), h("p")];
  const follow = actionButton("button.primary.wrapping", "", error, () => step.run());
  const waiting = h("details.hint", h("summary", "Why are decisions pending?"), reason);
  const words = h("div.stack", advice, h("div.buttons", follow));
  const top = h("div.advice", words, charts.liftNode);
  return {
    node: h("section.card.stack", { ariaLabel: "Advice" }, top, totals, waiting),
    update(report) {
      setChildren(advice, adviceNodes(report), h("p.hint", firstAdvice(report, charts.started())));
      step = nextStep(report, actions);
      follow.parentNode.hidden = !step;
      if (step) setText(follow, step.label);
      setChildren(totals, figures(totalsOf(report)));
      // It stays once it has appeared, or the page would jump as decisions come and go.
      waiting.hidden = !report.counting && !reason.textContent;
      if (!waiting.hidden) setText(reason, reworded(report.counting ?? "None is pending now."));
    },
  };
}

function nextStep(report, actions) {
  const { advice, serve, control, arms } = report;
  const broken = breaching(report);
  const conclude = (arm) => ({
    label: `Serve ${quoted(arm)} to all`,
    run: () => actions.conclude(arm),
  });
  if (serve !== null) return undefined;
  if (lastArm(report)) return conclude(lastArm(report));
  if (advice.stop) return conclude(advice.arm);
  if (broken.length) {
    const rest = arms.filter(({ arm, active }) => active && !broken.includes(arm));
    // The last active arm cannot be retired, so the way out is the one that it is compared with.
    if (!rest.length)
      return { label: `Restore ${quoted(control)}`, run: () => actions.restore(control) };
    if (rest.length === 1 && rest[0].arm === control) return conclude(control);
    return { label: `Retire ${quoted(broken[0])}`, run: () => actions.retire(broken[0]) };
  }
  if (advice.reason === "doubt" && report.late) {
    return { label: "Change the wait for a reward", run: actions.configure };
  }
  return undefined;
}

function totalsOf({ arms, decisions, pending, late, left_out: leftOut, gain, reward, policy }) {
  const observed = arms.reduce((sum, arm) => sum + arm.observed, 0);
  const uncounted = Math.max(decisions - pending - observed, leftOut);
  const why = uncounted > leftOut ? "served while concluded, or left out" : "left out";
  const totals = [
    ["Decisions", count(decisions), uncounted > 0 ? `${count(uncounted)} ${why}` : "arms served"],
    [
      "Counted",
      count(observed),
      late ? `${plural(late, "reward")} came late` : "results in the report",
    ],
    ["Pending", count(pending), "not counted yet"],
  ];
  // A fixed split does not try to gain anything.
  if (gain && "floor" in policy) {
    const isCount = reward.type === "binary" || Math.abs(gain.total) >= 100;
    const amount = isCount ? count(gain.total) : number(gain.total);
    const sign = gain.total > 0 && amount !== "0" ? "+" : "";
    totals.push(["Reward gained", sign + amount, "over an even split, estimated"]);
  }
  return totals;
}
