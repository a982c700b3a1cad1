// Asks before an action that changes what visitors get, or loses data.

import { button, h } from "./dom.js";

/** Resolves to whether the user agreed. Cancel comes first, so a stray Enter is harmless. */
export function confirmed({ title, text, verb, control, dangerous }) {
  const agree = dangerous ? "button.danger" : "button.primary";
  const buttons = h(
    "div.buttons",
    button("button", "Cancel", () => dialog.close()),
    button(agree, verb, () => dialog.close("agreed")),
  );
  const content = h("div.stack", h("h2", title), h("p", text), control, buttons);
  const dialog = h("dialog.card", { ariaLabel: title }, content);
  document.getElementById("page").append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue === "agreed");
    };
  });
}
