// Commands to paste into a shell.

import { button, h } from "./dom.js";
import { storedKey } from "./key.js";

const quote = (text) => `'${text.replaceAll("'", "'\\''")}'`;

/** The key itself is never shown: the command takes it from the shell's environment. */
export function curl(method, path, body) {
  const words = ["curl"];
  if (method !== "POST") words.push("-X", method);
  words.push(quote(new URL(path, location.href).href));
  const lines = [words.join(" ")];
  if (storedKey()) lines.push('-H "Authorization: Bearer $NEXTARM_ADMIN_KEY"');
  lines.push(`-d ${quote(JSON.stringify(body))}`);
  return lines.join(" \\\n  ");
}

export function snippet(command) {
  const code = h("code", command);
  const copy = button("button.quiet", "Copy", async () => {
    // Pages on plain HTTP have no clipboard, so there the text is only selected.
    getSelection().selectAllChildren(code);
    await navigator.clipboard?.writeText(command);
    copy.textContent = navigator.clipboard ? "Copied" : "Selected";
  });
  return h("div.snippet", h("pre", code), copy);
}
