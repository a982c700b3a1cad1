// The list of sessions.

import { sessionPath } from "../common/api.js";
import { curl, snippet } from "../common/curl.js";
import { card, h, keyedList, pageHeading, setText } from "../common/dom.js";
import { count, moment } from "../common/format.js";
import { poll } from "../common/poll.js";
import { PAGE_SIZE, rowHeader, table } from "../common/tables.js";
import { listLink, sessionLink } from "./links.js";

export function listPage(trail, signal) {
  const body = h("tbody");
  const showRows = keyedList(body, (session) => session.name, row);
  const columns = [
    h("th", "Session"),
    h("th.optional", "Policy"),
    h("th.optional", "Created"),
    h("th.number", "Decisions"),
  ];
  const previous = h(
    "a.button",
    { href: listLink(trail.slice(0, -1)), hidden: !trail.length },
    "Previous",
  );
  const next = h("a.button", "Next");
  const pages = h("div.pager", previous, next);
  const listing = h(
    "section.card.stack",
    { hidden: true },
    table("Sessions", columns, body),
    pages,
  );
  const empty = h("div", { hidden: true });

  const { failure } = poll(signal, async (get) => {
    const query = new URLSearchParams({ after: trail.at(-1) ?? "", limit: PAGE_SIZE });
    const page = await get(`${sessionPath()}?${query}`);
    showRows(page.sessions);
    next.hidden = page.next === null;
    next.href = listLink([...trail, page.next]);
    pages.hidden = previous.hidden && next.hidden;
    listing.hidden = !page.sessions.length && !trail.length;
    empty.hidden = !listing.hidden;
    if (!empty.hidden && !empty.firstChild) empty.append(emptyState());
  });

  const heading = pageHeading(
    "Sessions",
    h(
      "p.hint",
      "Live experiments that choose an arm for each visitor, and learn from the rewards.",
    ),
    h("a.button.primary", { href: "#/new" }, "New session"),
  );
  return h("div.stack", heading, failure, listing, empty);
}

function row({ name }) {
  const [policy, created, decisions] = [h("td.optional"), h("td.optional"), h("td.number")];
  return {
    node: h("tr", rowHeader(h("a", { href: sessionLink(name) }, name)), policy, created, decisions),
    update(session) {
      setText(policy, session.policy);
      setText(created, moment(session.created));
      setText(decisions, count(session.decisions));
    },
  };
}

function emptyState() {
  return card(
    "No sessions yet",
    "Press New session, or create one from a shell:",
    snippet(curl("PUT", sessionPath("headline"), { arms: ["a", "b"] })),
    h("p.hint", "To watch one with simulated traffic first, run ", h("code", "nextarm demo"), "."),
  );
}
