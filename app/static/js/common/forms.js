// Fields, and actions that show their progress and their errors.

import { Problem, server } from "./api.js";
import { button, h } from "./dom.js";

let fieldCount = 0;

/** `control` may be a row of controls, of which the first is the labelled one. */
export function field(label, control, hint) {
  const target = control.matches("div") ? control.firstChild : control;
  target.id = `field-${++fieldCount}`;
  const note = hint && h("p.hint", { id: `${target.id}-hint` }, hint);
  if (note) target.setAttribute("aria-describedby", note.id);
  return h("div.field", h("label", { htmlFor: target.id }, label), control, note);
}

export const group = (label, ...children) => h("fieldset.field", h("legend", label), ...children);

/** What few people need. It opens if the browser finds a fault in it. */
export function folded(title, ...children) {
  const node = h("details.folded", h("summary", title), h("div.stack", ...children));
  node.addEventListener("invalid", () => (node.open = true), true);
  return node;
}

/** Brings a control into view and gives it the focus, even if it is folded away. */
export function reveal(control) {
  for (let fold = control.closest("details"); fold; fold = fold.parentNode.closest("details")) {
    fold.open = true;
  }
  control.focus();
}

export function textInput(properties) {
  return h("input", { autocomplete: "off", spellcheck: false, ...properties });
}

export const numberInput = (properties) =>
  h("input", { type: "number", step: "any", ...properties });

/** For an amount that must be above 0, which `min` cannot say. */
export function positiveInput(properties) {
  const input = numberInput(properties);
  input.addEventListener("input", () =>
    input.setCustomValidity(input.valueAsNumber <= 0 ? "Give a number above 0." : ""),
  );
  return input;
}

/** The number in a field, or undefined if it is empty. */
export const numberIn = (input) => (input.value === "" ? undefined : input.valueAsNumber);

/** People type per cent, and the API takes parts of 1. */
export function percentInput(share, properties) {
  const value = share == null ? "" : Number((100 * share).toPrecision(6));
  return numberInput({ min: 0, max: 100, defaultValue: value, ...properties });
}
export const shareIn = (input) => (input.value === "" ? undefined : input.valueAsNumber / 100);

/** `choices` maps each value to its label, or lists values that are their own labels. */
export function select(choices, value, properties = {}) {
  const node = h("select", properties);
  setOptions(node, choices, value);
  return node;
}

/** `value` is chosen if it is one of them, and else the first. */
export function setOptions(node, choices, value = node.value) {
  const pairs = Array.isArray(choices)
    ? choices.map((each) => (Array.isArray(each) ? each : [each, each]))
    : Object.entries(choices);
  node.replaceChildren(
    ...pairs.map(([own, label]) => new Option(label, own, false, own === value)),
  );
}

export function checkbox(label, checked = false) {
  const input = h("input", { type: "checkbox", checked });
  const node = h("label.check", input, h("span", label));
  return Object.defineProperty(node, "checked", { get: () => input.checked });
}

/** Radio buttons, as a `toggle` or as `cards`. `.value` is the chosen one's, at first the first's. */
export function radios(kind, label, choices, onchange) {
  const name = `field-${++fieldCount}`;
  const options = Object.entries(choices).map(([value, content], place) =>
    h("label", h("input", { type: "radio", name, value, checked: place === 0 }), content),
  );
  const node = h(`div.${kind}`, { role: "radiogroup", ariaLabel: label, onchange }, options);
  return Object.defineProperty(node, "value", {
    get: () => node.querySelector(":checked").value,
    set: (value) => {
      for (const radio of node.querySelectorAll("input")) radio.checked = radio.value === value;
    },
  });
}

/** Radio buttons as cards, from each value's `[title, note]`. */
export function cardChoice(label, choices, onchange) {
  const cards = Object.entries(choices).map(([value, [title, note]]) => [
    value,
    h("span", h("strong", title), h("span.hint", note)),
  ]);
  return radios("cards", label, Object.fromEntries(cards), onchange);
}

/** Hidden fields are disabled too, so that the browser does not validate them. */
export function showFields(fieldset, shown) {
  fieldset.hidden = fieldset.disabled = !shown;
}

/** Tells the form around `node` of a change that no typing made. */
export const announce = (node) => node.dispatchEvent(new Event("input", { bubbles: true }));

/** Rows that can be added and removed. `build(...given)` gives an object with a `node`. */
export function repeated(noun, build) {
  const items = [];
  const rows = h("div.rows");
  const more = button("button.quiet", `Add ${/^[aeiou]/.test(noun) ? "an" : "a"} ${noun}`, () => {
    add().node.querySelector("input, select")?.focus();
    announce(rows);
  });

  function drop(place) {
    items.splice(place, 1);
    rows.children[place].remove();
  }

  function add(...given) {
    const item = build(...given);
    const remove = button("button.quiet", "×", () => {
      drop(items.indexOf(item));
      more.focus();
      announce(rows);
    });
    remove.ariaLabel = remove.title = `Remove this ${noun}`;
    items.push(item);
    rows.append(h("div", item.node, remove));
    return item;
  }

  Object.defineProperty(rows, "count", {
    get: () => items.length,
    set(count) {
      while (items.length < count) add();
      while (items.length > count) drop(count);
    },
  });
  return { node: h("div.field", rows, h("div.buttons", more)), items, add };
}

export const errorLine = () => h("p.error", { role: "alert" });

export function showFailure(error, failure) {
  if (failure.name === "AbortError") return;
  if (!(failure instanceof Problem)) reportError(failure);
  error.textContent = failure.message;
  if (error.role === "alert") error.scrollIntoView({ block: "nearest" });
  if (!failure.isOutage) return;
  const clear = () => error.textContent === failure.message && error.replaceChildren();
  server.addEventListener("back", clear, { once: true });
}

/** Runs `action` for `control`, once at a time. It is not disabled, which would drop the focus. */
async function attempt(control, error, action) {
  if (control.ariaBusy) return;
  control.ariaBusy = "true";
  error.textContent = "";
  try {
    await action();
  } catch (failure) {
    showFailure(error, failure);
  } finally {
    control.ariaBusy = null;
  }
}

/** A second click is ignored, since by then the button may stand for something else. */
export function actionButton(selector, label, error, action) {
  const node = button(selector, label, (event) => event.detail < 2 && attempt(node, error, action));
  return node;
}

/** A function that runs `action(signal)`, and gives up the run before if that is under way. */
export function latestOnly(busy, error, action) {
  let running = new AbortController();
  return async () => {
    running.abort();
    const { signal } = (running = new AbortController());
    busy.ariaBusy = "true";
    error.textContent = "";
    try {
      await action(signal);
    } catch (failure) {
      if (!signal.aborted) showFailure(error, failure);
    }
    if (!signal.aborted) busy.ariaBusy = null;
  };
}

export function form(selector, error, action, ...children) {
  const onsubmit = (event) => {
    event.preventDefault();
    attempt(event.submitter ?? event.target, error, action);
  };
  const node = h(selector, { onsubmit }, ...children);
  node.addEventListener("input", () => error.replaceChildren());
  return node;
}
