// The results that were entered in a study, the latest first, each of which can be undone.

import { call, studyPath } from "../common/api.js";
import { badge, h, setText } from "../common/dom.js";
import { moment, plural } from "../common/format.js";
import { actionButton, errorLine, folded, latestOnly } from "../common/forms.js";
import { liveTable } from "../common/tables.js";

const PAGE = 1000;
const MOST_DESCRIBED = 3;

/** `undo(change)` takes that entry back. The list is loaded only while it is unfolded. */
export function entriesFold(name, undo, signal) {
  const [error, refusal, none] = [errorLine(), errorLine(), h("p.hint")];
  const columns = [h("th", "Entry"), h("th.optional", "When"), h("th", h("span.unseen", "Action"))];
  const table = liveTable("Entries", columns);
  const node = folded("Undo an entry", error, refusal, none, table.node);

  const load = latestOnly(table.node, error, async (superseded) => {
    const entries = [];
    for (let after = 0; after !== null;) {
      const path = `${studyPath(name, "changes")}?after=${after}&limit=${PAGE}`;
      const page = await call("GET", path, { signal: AbortSignal.any([signal, superseded]) });
      entries.push(...page.changes);
      after = page.next;
    }
    setText(none, entries.length ? "" : "No result has been entered yet.");
    table.node.hidden = !entries.length;
    table.show(entries.reverse(), cells);
  });

  function cells({ change, time, undone, runs }) {
    const action = actionButton("button.quiet", "Undo", refusal, () => undo(change));
    action.ariaLabel = `Undo entry ${change}`;
    return [
      h("td.name", `${change}. ${describe(runs)}`),
      h("td.optional", moment(time)),
      h("td.action", undone ? badge("undone") : action),
    ];
  }

  const refresh = () => node.open && load();
  node.addEventListener("toggle", refresh);
  return { node, refresh };
}

const valueText = (value) => (value === undefined ? "empty" : value === null ? "failed" : value);

function describe(runs) {
  if (runs.length > MOST_DESCRIBED) {
    const columns = new Set(runs.flatMap(({ entered }) => Object.keys(entered)));
    return `Results of ${plural(runs.length, "run")} (${[...columns].join(", ")})`;
  }
  const changes = ({ entered, replaced }) =>
    Object.keys({ ...entered, ...replaced }).map(
      (column) =>
        `${column} ${valueText(entered[column])}${column in replaced ? `, was ${valueText(replaced[column])}` : ""}`,
    );
  return runs.map((each) => `Run ${each.run}: ${changes(each).join("; ")}`).join(". ");
}
