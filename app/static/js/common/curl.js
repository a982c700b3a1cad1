// Commands to paste into a shell.

import { button, h } from "./dom.js";
import { storedKey } from "./key.js";

const quote = (text) => `'${text.replaceAll("'", "'\\''")}'`;

/** A command's lines. The key itself is never shown: it is taken from the shell's environment. */
function command(method, path, options) {
  const words = ["curl"];
  if (method !== "POST") words.push("-X", method);
  words.push(quote(new URL(path, location.href).href));
  const key = storedKey() ? ['-H "Authorization: Bearer $NEXTARM_ADMIN_KEY"'] : [];
  return [words.join(" "), ...key, ...options].join(" \\\n  ");
}

export const curl = (method, path, body) =>
  command(method, path, [`-d ${quote(JSON.stringify(body))}`]);

/** A command that posts a pool's file as `arms`, from the file `name` or else from its `text`. */
export function curlWithPool(path, fields, { name, text }) {
  const source = name ? `"${name.replace(/["\\]/g, "\\$&")}"` : "-;filename=pool.csv";
  const query = Object.entries(fields)
    .filter(([, value]) => value !== undefined)
    .map(([own, value]) => [own, typeof value === "string" ? value : JSON.stringify(value)]);
  const posting = command("POST", `${path}?${new URLSearchParams(query)}`, [
    `-F ${quote(`arms=@${source}`)}`,
  ]);
  return name ? posting : `printf '%s\\n' ${quote(text)} |\n${posting}`;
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
