// Builds and updates elements. Strings only ever become text nodes, never markup.

/** `h("p.hint", {id: "a"}, "text", node)`. The properties are optional. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  if (classes.length) node.classList.add(...classes);
  if (children[0]?.constructor === Object) Object.assign(node, children.shift());
  node.append(...children.flat().filter((child) => child != null && child !== false));
  return node;
}

/** Leaves equal text alone, so that a selection survives and screen readers do not repeat it. */
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

/** The same, for children that hold no state of their own. */
export function setChildren(node, ...children) {
  const fresh = node.cloneNode(false);
  fresh.append(...children.flat().filter(Boolean));
  if (!fresh.isEqualNode(node)) node.replaceChildren(...fresh.childNodes);
}

/**
 * Returns a function that shows a list of items in `parent`. `build(item)` gives
 * `{node, update(item)}`, which lasts as long as its key does, and so keeps the focus.
 */
export function keyedList(parent, keyOf, build) {
  let views = new Map();
  return (items) => {
    const kept = new Map(items.map((item) => [keyOf(item), views.get(keyOf(item)) ?? build(item)]));
    for (const [key, view] of views) if (!kept.has(key)) view.node.remove();
    views = kept;
    items.forEach((item, place) => {
      const { node, update } = views.get(keyOf(item));
      update(item);
      const occupant = parent.children[place] ?? null;
      if (occupant !== node) parent.insertBefore(node, occupant);
    });
  };
}

export function button(selector, label, onclick) {
  return h(selector, { type: "button", onclick }, label);
}

export function pageHeading(title, subtitle, ...actions) {
  const titles = h("div", h("h1", { tabIndex: -1 }, title), subtitle);
  return h("header.heading", titles, h("div.buttons", actions));
}

export function card(title, note, ...children) {
  const header = h("header", h("h2", title), note && h("p.hint", note));
  return h("section.card.stack", header, ...children);
}

/** `tone` is good, warning or bad, or empty. */
export const badge = (text, tone) => h(tone ? `span.badge.${tone}` : "span.badge", text);

export const notFound = (noun, href) =>
  card(`No such ${noun}`, "It may have been deleted.", h("a", { href }, "See the list"));

/** A row of figures, each `[label, value, note]`. */
export function figures(items) {
  return items.map(([label, value, note]) =>
    h("div", h("dt", label), h("dd.figure", value), h("dd.hint", note)),
  );
}

export function saveFile(name, blob) {
  const href = URL.createObjectURL(blob);
  h("a", { href, download: name }).click();
  // The browser reads it some time after the click.
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
