// Half-filled forms, which outlast a look at another page, and a reload of this tab.

import { announce } from "./forms.js";

// A browser cannot give a dropped file back, so what depends on one is marked `unkept`.
const KEPT = ":is(.rows, input, select, textarea):not([type=file], .unkept *)";
const pages = new Map();

/** What was stored for this tab under `key`, or undefined. */
export const recall = (key) =>
  JSON.parse(sessionStorage.getItem(`nextarm-draft ${key}`)) ?? undefined;

/** Stores `value` for this tab, or with none, forgets what was stored. */
export function remember(key, value) {
  sessionStorage.removeItem(`nextarm-draft ${key}`);
  try {
    if (value) sessionStorage.setItem(`nextarm-draft ${key}`, JSON.stringify(value));
  } catch {
    // Megabytes of pasted text do not fit. They came from a file that the user still has.
  }
}

/** A page that `build(choices, discard)` makes once, and that keeps its form until `discard()`. */
export function draftPage(key, build) {
  function discard() {
    pages.delete(key);
    remember(key);
  }

  return (choices) => {
    if (!pages.has(key)) {
      pages.set(key, build(choices, discard));
      restore(pages.get(key).querySelector("form"), recall(key) ?? []);
    }
    return pages.get(key);
  };
}

/**
 * A page about a dropped file, which `build(choices, signal)` makes once. A reload would lose the
 * file, so once something has been said about it, the browser asks first.
 */
export function filePage(build) {
  let page;
  return (choices) => {
    page ??= askBeforeReload(build(choices, new AbortController().signal));
    return page;
  };
}

/** Has the browser ask before a reload once `node` is edited, until any `signal` aborts. */
export function askBeforeReload(node, signal) {
  const ask = (event) => event.preventDefault();
  node.addEventListener("input", ({ target }) => {
    if (target.type !== "file") addEventListener("beforeunload", ask, { signal });
  });
  return node;
}

addEventListener("pagehide", () => {
  for (const [key, page] of pages) {
    const controls = [...page.querySelector("form").querySelectorAll(KEPT)];
    remember(
      key,
      controls.map((node) => [kindOf(node), node[stateOf(node)]]),
    );
  }
});

const kindOf = (node) => node.type ?? "rows";
const stateOf = (node) =>
  ({ rows: "count", checkbox: "checked", radio: "checked" })[kindOf(node)] ?? "value";

/** Enters the states in the form's order, as a person would, since earlier ones add controls. */
function restore(form, states) {
  for (const [place, [kind, state]] of states.entries()) {
    const node = form.querySelectorAll(KEPT)[place];
    if (!node || kindOf(node) !== kind) return;
    if (node[stateOf(node)] === state) continue;
    // A radio button is cleared by choosing another.
    if (kind === "radio" && !state) continue;
    node[stateOf(node)] = state;
    announce(node);
    const fold = node.closest("details");
    if (fold) fold.open = true;
  }
}
