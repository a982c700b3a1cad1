// One session: loads its report, and hands it to the parts of the page.

import { call, sessionPath } from "../common/api.js";
import { h, notFound, pageHeading, setText } from "../common/dom.js";
import { duration, exactPercent, plural } from "../common/format.js";
import { errorLine } from "../common/forms.js";
import { poll } from "../common/poll.js";
import { sessionActions } from "./actions.js";
import { armsCard } from "./arms.js";
import { factorsCard, guardrailsCard, segmentsCard } from "./breakdowns.js";
import { firstSteps } from "./first-steps.js";
import { summaryCard } from "./summary.js";
import { trends } from "./trends.js";

export function sessionPage(query, signal) {
  const name = query.get("name") ?? "";
  let changes = 0;
  let loadedFor;

  /** Every change answers with the new report. */
  async function change(method, segments, json) {
    const report = await call(method, sessionPath(name, ...segments), { json });
    changes += 1;
    show(report);
    refresh();
  }

  const [error, subtitle] = [errorLine(), h("p.hint")];
  const actions = sessionActions(name, change, error);
  const [charts, segments] = [trends(name, signal), segmentsCard(name)];
  const summary = summaryCard(actions, charts, error);
  const parts = [summary, firstSteps(), factorsCard(), armsCard(change, actions), guardrailsCard()];
  const nodes = [...parts, segments, charts].map((part) => part.node);
  const content = h("div.stack", { hidden: true }, nodes);
  const missing = Object.assign(notFound("session", "#/"), { hidden: true });

  function show(report) {
    missing.hidden = Boolean(report);
    content.hidden = actions.node.hidden = !report;
    setText(subtitle, report ? describe(report) : "");
    if (report) for (const part of [actions, ...parts]) part.update(report);
  }

  const { failure, refresh } = poll(signal, async (get) => {
    const changesBefore = changes;
    try {
      const report = await get(sessionPath(name));
      // A report that set out before a change would undo it on the screen.
      if (changes !== changesBefore) return;
      show(report);
      const figures = JSON.stringify([report.control, report.serve, report.arms]);
      if (figures === loadedFor) return;
      await segments.load(report, get);
      await charts.load(report, get);
      if (changes === changesBefore) summary.update(report);
      loadedFor = figures;
    } catch (problem) {
      if (problem.status !== 404) throw problem;
      show(null);
    }
  });

  const heading = pageHeading(name, subtitle, actions.node);
  return h("div.stack", heading, failure, error, missing, content);
}

function describe({ policy, reward, arms, traffic }) {
  const parts = [
    plural(arms.filter((arm) => arm.active).length, "arm"),
    policy.type === "uniform" ? "a fixed split" : "traffic follows the results",
    traffic < 1 && `${exactPercent(traffic)} of the visitors`,
    `${reward.goal === "min" ? "lower" : "higher"} is better`,
    `rewards are awaited for ${duration(reward.window)}`,
  ];
  return parts.filter(Boolean).join(" · ");
}
