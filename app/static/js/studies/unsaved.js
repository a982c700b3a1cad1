// What was typed into a study's table and is not stored yet. It stays until it is, or is given up.

import { ask } from "../common/dialogs.js";
import { button, h, setChildren } from "../common/dom.js";
import { recall, remember } from "../common/drafts.js";
import { plural } from "../common/format.js";

const RETRY_PAUSE = 3000;
const FROM_BEFORE = "it was typed earlier, and was not saved.";

const draftKey = (study) => `entries of ${study}`;
export const forgetUnsaved = (study) => remember(draftKey(study));

/**
 * A cell is `{run, column, isSetting}`. `save(cell, text)` resolves once the text is stored, and
 * `onchange()` is called whenever a cell's text or fault here has changed.
 */
export function unsavedCells(study, save, onchange, signal) {
  const keyOf = ({ run, column }) => `${run} ${column}`;
  // Someone may have entered another value since, so these wait for the user's word.
  const earlier = (recall(draftKey(study)) ?? []).map((edit) => ({ ...edit, fault: FROM_BEFORE }));
  const edits = new Map(earlier.map((edit) => [keyOf(edit.cell), edit]));
  const faults = h("ul");
  const failed = () => [...edits.values()].filter(({ fault }) => fault);
  const again = button("button", "Save again", () => failed().forEach(({ cell }) => store(cell)));
  const discard = button("button", "Discard", () => {
    for (const { cell } of failed()) edits.delete(keyOf(cell));
    changed();
  });
  const node = h(
    "div.error.stack.tight",
    { role: "alert", hidden: true },
    faults,
    h("div.buttons", again, discard),
  );

  function showFaults() {
    const lines = failed().map(({ cell, fault }) =>
      h("li", `Run ${cell.run}, ${cell.column}: ${fault}`),
    );
    setChildren(faults, lines);
    node.hidden = !lines.length;
  }

  function changed() {
    remember(
      draftKey(study),
      edits.size && [...edits.values()].map(({ cell, text }) => ({ cell, text })),
    );
    showFaults();
    onchange();
  }

  async function store(cell) {
    const edit = edits.get(keyOf(cell));
    if (!edit || edit.isSending) return;
    edit.isSending = true;
    try {
      await save(cell, edit.text.trim());
      // If it was typed in again meanwhile, that is another edit.
      if (edits.get(keyOf(cell)) === edit) edits.delete(keyOf(cell));
    } catch (failure) {
      edit.fault = failure.isOutage
        ? `not saved yet. ${failure.message} Trying again…`
        : failure.message;
      const retry = () => !signal.aborted && edits.get(keyOf(cell)) === edit && store(cell);
      if (failure.isOutage) setTimeout(retry, RETRY_PAUSE);
    }
    edit.isSending = false;
    changed();
  }

  function askBeforeLeaving(event) {
    const link = event.target.closest("a[href^='#']");
    if (!link || !failed().length) return;
    event.preventDefault();
    const text = `${plural(failed().length, "value")} could not be saved. This tab keeps what you typed until you come back or close it.`;
    ask({ title: "Leave without saving?", text, verb: "Leave" }, () => (location.hash = link.hash));
  }

  addEventListener("click", askBeforeLeaving, { signal });
  addEventListener("beforeunload", (event) => edits.size && event.preventDefault(), { signal });
  showFaults();
  return {
    node,
    store,
    /** The cell's `text` and any `fault`, or undefined if it shows what is stored. */
    get: (cell) => edits.get(keyOf(cell)),
    type(cell, text) {
      edits.set(keyOf(cell), { cell, text });
      changed();
    },
  };
}
