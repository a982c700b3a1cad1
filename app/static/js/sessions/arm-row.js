// One arm's row: its figures, its lift, and retiring or restoring it.

import { badge, h, setChildren, setText } from "../common/dom.js";
import { actionButton } from "../common/forms.js";
import { rowHeader } from "../common/tables.js";
import { breaching } from "./advice.js";
import { OTHERS } from "./series.js";

export function armRow(name, actions, error) {
  let isActive;
  let cells = [];
  const badges = h("span.badges");
  const action = actionButton("button.quiet", "", error, () =>
    (isActive ? actions.retire : actions.restore)(name),
  );
  const title = rowHeader(h("span.swatch"), h("bdi", name), badges);
  const node = h("tr", title, h("td.action", action));

  /** Only those that differ, so that a selection survives. */
  function showCells(fresh) {
    if (fresh.length !== cells.length) {
      for (const cell of cells) cell.remove();
      title.after(...(cells = fresh));
    }
    fresh.forEach((cell, place) => {
      if (cell.isEqualNode(cells[place])) return;
      cells[place].replaceWith(cell);
      cells[place] = cell;
    });
  }

  function update({ arm, report, cellsOf, colours }) {
    isActive = arm.active;
    node.classList.toggle("retired", !isActive);
    node.style.setProperty("--series", `var(--${colours.get(name) ?? OTHERS})`);
    setChildren(badges, badgesOf(arm, report));
    showCells(cellsOf(arm));
    setText(action, isActive ? "Retire" : "Restore");
    action.ariaLabel = `${action.textContent} ${name}`;
  }

  return { node, update };
}

function badgesOf({ arm, active }, report) {
  const { winner, leader, serve, advice } = report;
  const breaches = breaching(report).includes(arm);
  return [
    breaches && badge("breaks a guardrail", "bad"),
    !breaches && arm === winner && (advice.stop ? badge("winner", "good") : badge("ahead so far")),
    !breaches && arm === leader && arm !== winner && badge(advice.stop ? "advised" : "leads"),
    arm === serve && badge("served to all"),
    !active && badge("retired"),
  ];
}
