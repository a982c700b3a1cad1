// The list of sessions, and how each stands.

import { sessionPath } from "../common/api.js";
import { curl, snippet } from "../common/curl.js";
import { badge, card, h, pageHeading, setChildren, setText } from "../common/dom.js";
import { count, moment } from "../common/format.js";
import { sessionLink } from "../common/links.js";
import { listing } from "../common/listing.js";
import { rowHeader } from "../common/tables.js";
import { featuredLift, standing } from "./advice.js";

const FRESH_FOR = 10_000;
const SLOW_REPORTS = 100; // times as long as one took

export function sessionsPage(query, signal) {
  const rows = new Map();

  function row({ name }) {
    const [state, lift] = [h("td"), h("td.number.optional")];
    const [created, decisions] = [h("td.optional"), h("td.number.optional")];
    rows.set(name, { state, lift, staleAt: 0 });
    const title = rowHeader(h("a", { href: sessionLink(name) }, name));
    return {
      node: h("tr", title, state, lift, decisions, created),
      update(session) {
        setText(created, moment(session.created));
        setText(decisions, count(session.decisions));
      },
    };
  }

  async function loadStates(sessions, get) {
    for (const { name } of sessions) {
      const [shown, started] = [rows.get(name), performance.now()];
      if (started < shown.staleAt) continue;
      // One that was deleted meanwhile, or is broken, must not hide the others' states.
      const report = await get(sessionPath(name)).catch((problem) => {
        if (!problem.status) throw problem;
      });
      const { state, tone } = report ? standing(report) : { state: "Cannot be read" };
      setChildren(shown.state, badge(state, tone));
      setChildren(shown.lift, report ? liftNodes(report) : "–");
      shown.staleAt = started + Math.max(FRESH_FOR, SLOW_REPORTS * (performance.now() - started));
    }
  }

  const columns = [
    h("th", "Session"),
    h("th", "State"),
    h("th.number.optional", "Against the control"),
    h("th.number.optional", "Decisions"),
    h("th.optional", "Created"),
  ];
  const heading = pageHeading(
    "Sessions",
    h("p.hint", "Live tests that choose an arm for each visitor, and learn from the rewards."),
    h("a.button", { href: "#/compare" }, "Compare a finished test"),
    h("a.button.primary", { href: "#/new" }, "New session"),
  );
  const list = { label: "Sessions", path: sessionPath(), columns, row, emptyState };
  return h("div.stack", heading, listing({ ...list, then: loadStates }, query, signal));
}

/** The lift that matters, with its arm. Once a session is concluded, that is the served arm's. */
function liftNodes(report) {
  const lift = featuredLift(report);
  if (report.serve !== null && report.serve === report.control) return "control kept";
  if (!lift || (report.serve !== null && lift.name !== report.serve)) return "–";
  return [h("bdi.hint.clipped", lift.name), " ", lift.size];
}

function emptyState() {
  return card(
    "No sessions yet",
    "Press New session, or create one from a shell:",
    snippet(curl("PUT", sessionPath("headline"), { arms: ["a", "b"] })),
    h("p.hint", "To watch some with simulated traffic first, run ", h("code", "nextarm demo"), "."),
  );
}
