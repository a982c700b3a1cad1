// Fields, and actions that show their progress and their errors.

import { Problem } from "./api.js";
import { h } from "./dom.js";

const NUMBER = /^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$/i;
let fieldCount = 0;

export function field(label, control, hint) {
  control.id = `field-${++fieldCount}`;
  const note = hint && h("p.hint", { id: `${control.id}-hint` }, hint);
  if (note) control.setAttribute("aria-describedby", note.id);
  return h("div.field", h("label", { htmlFor: control.id }, label), control, note);
}

export function textInput(properties) {
  return h("input", { autocomplete: "off", spellcheck: false, ...properties });
}

export const numberInput = (properties) =>
  h("input", { type: "number", step: "any", ...properties });

/** `choices` maps each value to its label. */
export function select(choices) {
  return h(
    "select",
    Object.entries(choices).map(([value, label]) => h("option", { value }, label)),
  );
}

/** Radio buttons side by side. `.value` is the chosen one's, at first the first's. */
export function toggle(label, choices, onchange) {
  const name = `field-${++fieldCount}`;
  const radios = Object.entries(choices).map(([value, text], place) =>
    h("label", h("input", { type: "radio", name, value, checked: place === 0 }), text),
  );
  const node = h("div.toggle", { role: "radiogroup", ariaLabel: label, onchange }, radios);
  return Object.defineProperty(node, "value", { get: () => node.querySelector(":checked").value });
}

/** Hidden fields are disabled too, so that the browser does not validate them. */
export function showFields(fieldset, shown) {
  fieldset.hidden = fieldset.disabled = !shown;
}

/** A list such as `1, 2.5, rye` or `0,5; 1,5`, with numbers as numbers unless they are quoted. */
export function parseList(text, label) {
  const hasSemicolons = text.includes(";");
  if (!hasSemicolons && /\d,\d/.test(text) && /,\s/.test(text)) {
    throw new Problem(
      `${label}: a comma both separates the values and stands inside a number; write 0.5 and 1000.`,
    );
  }
  const items = text.split(hasSemicolons ? ";" : /[,\t]/).map((item) => item.trim());
  return items.filter(Boolean).map((item) => {
    if (/^(".+"|“.+”)$/.test(item)) return item.slice(1, -1);
    if (/^[-+]?[1-9]\d{0,2},\d{3}$/.test(item)) {
      throw new Problem(
        `${label}: the comma in ${item} may mark decimals or thousands; write it with a point or with neither.`,
      );
    }
    const plain = item.replace("−", "-").replace(",", ".");
    return NUMBER.test(plain) && Number.isFinite(Number(plain)) ? Number(plain) : item;
  });
}

export const errorLine = () => h("p.error", { role: "alert" });

/** Runs `action` for `control`, once at a time. It is not disabled, which would drop the focus. */
export async function attempt(control, error, action) {
  if (control.ariaBusy) return;
  control.ariaBusy = "true";
  error.textContent = "";
  try {
    await action();
  } catch (failure) {
    if (failure.name === "AbortError") return;
    if (!(failure instanceof Problem)) reportError(failure);
    error.textContent = failure.message;
    error.scrollIntoView({ block: "nearest" });
  } finally {
    control.ariaBusy = null;
  }
}

export function form(selector, error, action, ...children) {
  const onsubmit = (event) => {
    event.preventDefault();
    attempt(event.submitter, error, action);
  };
  return h(selector, { onsubmit }, ...children);
}
