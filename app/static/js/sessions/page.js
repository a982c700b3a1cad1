// One session: loads its report, and hands it to the parts of the page.

import { call, sessionPath } from "../common/api.js";
import { card, h, pageHeading, setText } from "../common/dom.js";
import { duration, plural } from "../common/format.js";
import { errorLine } from "../common/forms.js";
import { poll } from "../common/poll.js";
import { sessionActions } from "./actions.js";
import { armsCard } from "./arms.js";
import { firstSteps } from "./first-steps.js";
import { summaryCard } from "./summary.js";
import { trends } from "./trends.js";

export function sessionPage(name, signal) {
  let changes = 0;

  /** Every change answers with the new report. */
  async function change(method, segments, json) {
    const report = await call(method, sessionPath(name, ...segments), { json });
    changes += 1;
    show(report);
    refresh();
  }

  const error = errorLine();
  const subtitle = h("p.hint");
  const actions = sessionActions(name, change, error);
  const parts = [summaryCard(), firstSteps(), armsCard(change)];
  const charts = trends(name, signal);
  const content = h(
    "div.stack",
    { hidden: true },
    parts.map((part) => part.node),
    charts.node,
  );
  const missing = card(
    "No such session",
    "It may have been deleted.",
    h("a", { href: "#/" }, "See all sessions"),
  );
  missing.hidden = true;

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
      await charts.update(report, get);
    } catch (problem) {
      if (problem.status !== 404) throw problem;
      show(null);
    }
  });

  return h(
    "div.stack",
    pageHeading(name, subtitle, actions.node),
    failure,
    error,
    missing,
    content,
  );
}

function describe({ policy, reward, arms }) {
  return [
    `${policy.type} policy`,
    plural(arms.filter((arm) => arm.active).length, "arm"),
    `${reward.type} rewards, awaited for ${duration(reward.window)}`,
  ].join(" · ");
}
