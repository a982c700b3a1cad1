// Asks before an action that changes what visitors get, or loses data.

import { button, h } from "./dom.js";
import { askBeforeReload } from "./drafts.js";
import { errorLine, form } from "./forms.js";

/**
 * Runs `action` once the user agrees, and stays open if that fails. With no `controls`, Cancel
 * has the focus, so a stray Enter is harmless.
 */
export function ask({ title, text, verb, controls, dangerous }, action) {
  const error = errorLine();
  const buttons = h(
    "div.buttons",
    button("button", "Cancel", () => dialog.close()),
    h(dangerous ? "button.danger" : "button.primary", verb),
  );
  const agree = async () => {
    await action();
    dialog.close();
  };
  const content = [h("h2", title), text && h("p", text), controls, error, buttons].flat();
  const dialog = h("dialog.card", { ariaLabel: title }, form("form.stack", error, agree, content));
  const open = new AbortController();
  askBeforeReload(dialog, open.signal);
  dialog.onclose = () => {
    open.abort();
    dialog.remove();
  };
  // Back would take the dialog away with its page, and no `close` would follow.
  addEventListener("hashchange", dialog.onclose, { signal: open.signal });
  document.getElementById("page").append(dialog);
  dialog.showModal();
}
