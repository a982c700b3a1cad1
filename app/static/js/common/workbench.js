// A form, and beside it the design that the form asks for.

import { button, card, h } from "./dom.js";
import { announce, errorLine, form } from "./forms.js";

/**
 * `solve(signal)` resolves to the cards to show, which last until `signal` aborts. Until then there
 * is the `invitation`, a title and a text. `onedit(control)` is told of each change to the form.
 */
export function workbench({ controls, verb, invitation, isEmpty, fillInExample, solve, onedit }) {
  let showing = new AbortController();
  const [submit, error] = [h("button.primary", verb), errorLine()];
  // Hanging up frees the server's worker.
  const stop = Object.assign(
    button("button", "Stop", () => showing.abort()),
    { hidden: true },
  );
  const example = button("button", "Try an example", () => {
    fillInExample();
    announce(fields);
    fields.requestSubmit(submit);
  });
  const result = h("div.stack", card(...invitation, h("div.buttons", example)));

  async function show() {
    showing.abort();
    const { signal } = (showing = new AbortController());
    stop.hidden = false;
    try {
      result.replaceChildren(...(await solve(signal)));
      result.firstChild.focus();
    } finally {
      if (document.activeElement === stop) submit.focus();
      stop.hidden = true;
    }
  }

  const fields = form(
    "form.card.stack",
    error,
    show,
    ...controls,
    error,
    h("div.buttons", submit, stop),
  );
  fields.oninput = ({ target }) => {
    onedit?.(target);
    example.hidden = !isEmpty();
    showing.abort();
    // What is shown must never be the answer to another question than the form's.
    if (result.contains(example)) return;
    result.replaceChildren(card("The form has changed", `Press ${verb} to see the new answer.`));
  };
  return { node: h("div.workbench", fields, result), fields };
}
