// The verdict and the session's totals.

import { figures, h, setChildren, setText } from "../common/dom.js";
import { count, number, plural } from "../common/format.js";

export function summaryCard() {
  const [state, sentence] = [h("span.badge"), h("p.verdict")];
  const totals = h("dl.figures");
  const reason = h("p");
  const waiting = h("details.hint", h("summary", "Why are decisions pending?"), reason);
  return {
    node: h(
      "section.card.stack",
      { ariaLabel: "Verdict" },
      h("div.lead", state, sentence),
      totals,
      waiting,
    ),
    update(report) {
      setText(state, stateOf(report));
      state.classList.toggle("good", report.winner !== null);
      setText(sentence, report.verdict);
      setChildren(totals, ...figures(totalsOf(report)));
      // It stays once it has appeared, or the page would jump as decisions come and go.
      waiting.hidden = !report.counting && !reason.textContent;
      if (!waiting.hidden) setText(reason, report.counting ?? "None is pending now.");
    },
  };
}

function stateOf({ serve, winner, decisions, leader }) {
  if (serve !== null) return "Concluded";
  if (winner !== null) return "Winner found";
  return decisions || leader !== null ? "Running" : "Waiting for traffic";
}

function totalsOf({ arms, decisions, pending, late, left_out: leftOut, gain, reward, policy }) {
  const observed = arms.reduce((sum, arm) => sum + arm.observed, 0);
  const totals = [
    ["Decisions", count(decisions), leftOut ? `${count(leftOut)} left out` : "arms served"],
    [
      "Counted",
      count(observed),
      late ? `${plural(late, "reward")} came late` : "results in the report",
    ],
    ["Pending", count(pending), "not counted yet"],
  ];
  if (gain && (policy.type !== "uniform" || policy.split)) {
    const isCount = reward.type === "binary" || Math.abs(gain.total) >= 100;
    const amount = isCount ? count(gain.total) : number(gain.total);
    const sign = gain.total > 0 && amount !== "0" ? "+" : "";
    totals.push(["Reward gained", sign + amount, "over an even split, estimated"]);
  }
  return totals;
}
