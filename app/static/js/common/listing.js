// A list of sessions or of studies, a page at a time.

import { h, keyedList } from "./dom.js";
import { poll } from "./poll.js";
import { PAGE_SIZE, table } from "./tables.js";

/**
 * `row(item)` is as for `keyedList`. `then(items, get)` may load more about those that are shown.
 * The address holds the cursor of every page so far, because the API pages only forwards.
 */
export function listing({ label, path, columns, row, emptyState, then }, query, signal) {
  const trail = query.getAll("after");
  const link = (cursors) =>
    `${location.hash.split("?")[0] || "#/"}?${new URLSearchParams(cursors.map((name) => ["after", name]))}`;
  const body = h("tbody");
  const showRows = keyedList(body, (item) => item.name, row);
  const previous = h(
    "a.button",
    { href: link(trail.slice(0, -1)), hidden: !trail.length },
    "Previous",
  );
  const next = h("a.button", "Next");
  const pages = h("div.pager", previous, next);
  const card = h("section.card.stack", { hidden: true }, table(label, columns, body), pages);
  const empty = h("div", { hidden: true });

  const { failure } = poll(signal, async (get) => {
    const wanted = new URLSearchParams({ after: trail.at(-1) ?? "", limit: PAGE_SIZE });
    const page = await get(`${path}?${wanted}`);
    const items = page[label.toLowerCase()];
    showRows(items);
    next.hidden = page.next === null;
    next.href = link([...trail, page.next]);
    pages.hidden = previous.hidden && next.hidden;
    card.hidden = !items.length && !trail.length;
    empty.hidden = !card.hidden;
    if (!empty.hidden && !empty.firstChild) empty.append(emptyState());
    await then?.(items, get);
  });
  return [failure, card, empty];
}
