// A place to drop a file, or to choose one.

import { h } from "./dom.js";

// A file dropped beside its target would otherwise replace the page, and all that was typed.
for (const type of ["dragover", "drop"]) {
  addEventListener(
    type,
    (event) => event.dataTransfer.types.includes("Files") && event.preventDefault(),
  );
}

/** Calls `onfile(file)` for each file that is chosen, or dropped in the area of `catchDropsIn`. */
export function fileDrop(prompt, accept, onfile) {
  const input = h("input.unseen", { type: "file", accept, ariaLabel: prompt });
  const chosen = h("strong");
  const node = h("label.drop", input, chosen, h("span.hint", prompt));

  function take([file]) {
    if (!file) return;
    chosen.textContent = file.name;
    onfile(file);
    // Otherwise choosing the same file again, after it was corrected, would do nothing.
    input.value = "";
  }

  function catchDropsIn(area) {
    const highlight = (event) => node.classList.toggle("over", event.type === "dragover");
    area.ondragover = area.ondragleave = highlight;
    area.ondrop = (event) => {
      highlight(event);
      take(event.dataTransfer.files);
    };
  }

  input.onchange = () => take(input.files);
  return { node, catchDropsIn, clear: () => chosen.replaceChildren() };
}
