// One arm's row: its figures, its interval, and retiring or restoring it.

import { confirmed } from "../common/confirm.js";
import { button, h, setChildren, setText } from "../common/dom.js";
import { attempt } from "../common/forms.js";
import { intervalText, rowHeader } from "../common/tables.js";
import { OTHERS } from "./series.js";

export function armRow(name, change, error) {
  let isActive;
  let numbers = [];
  const [badges, drawing, bounds] = [h("span.badges"), h("td.drawing"), h("td.number.bounds")];
  const action = button("button.quiet", "", () =>
    attempt(action, error, isActive ? retire : restore),
  );
  const title = rowHeader(h("span.swatch"), h("bdi", name), badges);
  const node = h("tr", title, drawing, bounds, h("td.action", action));

  async function retire() {
    const agreed = await confirmed({
      title: `Retire “${name}”?`,
      text: "Nobody will get it any more. It keeps its results, and you can restore it.",
      verb: "Retire",
    });
    if (agreed) await change("DELETE", ["arms", name]);
  }

  const restore = () => change("PUT", ["arms", name], {});

  function showNumbers(arm, columns) {
    if (numbers.length !== columns.length) {
      for (const cell of numbers) cell.remove();
      numbers = columns.map(() => h("td.number"));
      title.after(...numbers);
    }
    columns.forEach(({ label, text }, place) => {
      // On a narrow screen the headers are gone, and each cell shows its own.
      numbers[place].dataset.label = label;
      setText(numbers[place], text(arm));
    });
  }

  function update({ arm, report, columns, format, bar, colours }) {
    isActive = arm.active;
    node.classList.toggle("retired", !isActive);
    node.style.setProperty("--series", `var(--${colours.get(name) ?? OTHERS})`);
    setChildren(badges, ...badgesOf(arm, report));
    showNumbers(arm, columns);
    setChildren(drawing, bar(arm));
    setText(bounds, arm.mean === null ? "no results yet" : intervalText(arm, format));
    setText(action, isActive ? "Retire" : "Restore");
    action.ariaLabel = `${action.textContent} ${name}`;
  }

  return { node, update };
}

function badgesOf({ arm, active }, { winner, leader, serve }) {
  return [
    arm === winner && h("span.badge.good", "winner"),
    arm === leader && arm !== winner && h("span.badge", "leads"),
    arm === serve && h("span.badge", "served to all"),
    !active && h("span.badge", "retired"),
  ].filter(Boolean);
}
