// Tables, their pages, and the bars drawn in their cells.

import { button, h, setChildren, setText } from "./dom.js";
import { count } from "./format.js";

export const PAGE_SIZE = 25;

/** `columns` are header cells. A table too wide for the screen scrolls inside its frame. */
export function table(label, columns, body) {
  return h("div.table", h("table", { ariaLabel: label }, h("thead", h("tr", columns)), body));
}

export const rowHeader = (...children) => h("th.name", { scope: "row" }, ...children);

/** Previous and Next under a table. `show(items)` passes the present page's items to `render`. */
export function pager(render, size = PAGE_SIZE) {
  let all = [];
  let page = 0;
  const position = h("span.hint");
  const previous = button("button", "Previous", () => show(all, page - 1));
  const next = button("button", "Next", () => show(all, page + 1));
  const node = h("div.pager", position, previous, next);

  function show(items, wanted = page) {
    all = items;
    const last = Math.max(0, Math.ceil(all.length / size) - 1);
    page = Math.min(Math.max(wanted, 0), last);
    const first = page * size;
    const shown = all.slice(first, first + size);
    node.hidden = last === 0;
    previous.ariaDisabled = page === 0;
    next.ariaDisabled = page === last;
    setText(
      position,
      `${count(first + 1)} to ${count(first + shown.length)} of ${count(all.length)}`,
    );
    render(shown);
  }

  return { node, show };
}

/** Gives each cell its column's heading, which a narrow screen shows in place of the header row. */
function labelled(cells, columns) {
  const headers = columns.filter(Boolean);
  cells.filter(Boolean).forEach((cell, place) => {
    if (cell.matches(".number") && cell.textContent)
      cell.dataset.heading = headers[place].textContent;
  });
  return cells;
}

/** A table that shows a page at a time. `show(items, cellsOf)` takes a function that gives a row's cells. */
export function liveTable(label, columns) {
  let cells;
  const body = h("tbody");
  const pages = pager((shown) =>
    setChildren(
      body,
      shown.map((item) => h("tr", labelled(cells(item), columns))),
    ),
  );
  return {
    node: h("div.stack.compact", table(label, columns, body), pages.node),
    show(items, cellsOf) {
      cells = cellsOf;
      pages.show(items);
    },
  };
}

/** The same, for a list that does not change. */
export function pagedTable(label, columns, items, cellsOf) {
  const { node, show } = liveTable(label, columns);
  show(items, cellsOf);
  return node;
}

/** A cell with a bar that is filled to this `share` of its width. */
export function meterCell(share, isWeak = false) {
  const filled = h(isWeak ? "span.weak" : "span");
  filled.style.width = `${100 * share}%`;
  return h("td.drawing", h("div.meter", { ariaHidden: true }, filled));
}

/**
 * Returns a function that draws `{mean, lower, upper}` as a bar, on one scale for all of `rows`.
 * A bound that is missing, or beyond the scale, runs off the edge. `mark` is a value to show too.
 */
export function intervalBars(rows, mark) {
  const known = rows.filter((row) => row.mean != null);
  const widths = known
    .filter(isBounded)
    .map((row) => row.upper - row.lower)
    .sort((a, b) => a - b);
  // An arm that has just been added has a huge interval, which would squeeze all the others.
  const reach = 2 * (widths[(widths.length - 1) >> 1] ?? 0);
  const marks = mark === undefined ? [] : [mark];
  const low = Math.min(
    ...marks,
    ...known.map(({ mean, lower }) => Math.max(lower ?? mean, mean - reach)),
  );
  const high = Math.max(
    ...marks,
    ...known.map(({ mean, upper }) => Math.min(upper ?? mean, mean + reach)),
  );
  const place = (value) => (high > low ? 4 + (92 * (value - low)) / (high - low) : 50);

  return ({ mean, lower, upper }) => {
    const bar = h("div.interval", { ariaHidden: true });
    if (marks.length) bar.appendChild(h("span.mark")).style.left = `${place(mark)}%`;
    if (mean == null) return bar;
    const from = lower == null ? 0 : Math.max(place(lower), 0);
    const to = upper == null ? 100 : Math.min(place(upper), 100);
    const [span, dot] = [h("span.span"), h("span.dot")];
    span.classList.toggle("open-low", from === 0);
    span.classList.toggle("open-high", to === 100);
    Object.assign(span.style, { left: `${from}%`, right: `${100 - to}%` });
    dot.style.left = `${place(mean)}%`;
    bar.append(span, dot);
    return bar;
  };
}

const isBounded = ({ lower, upper }) => lower != null && upper != null;

/** The finest difference worth showing among these rows: half of the narrowest interval. */
export function resolutionOf(rows) {
  return Math.min(...rows.filter(isBounded).map((row) => (row.upper - row.lower) / 2));
}

export function intervalText({ lower, upper }, format) {
  if (lower == null && upper == null) return "not known yet";
  if (lower == null) return `at most ${format(upper)}`;
  return upper == null ? `at least ${format(lower)}` : `${format(lower)} to ${format(upper)}`;
}
