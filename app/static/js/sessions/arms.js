// The table of arms.

import { h, keyedList, setChildren, setText } from "../common/dom.js";
import { errorLine, textInput } from "../common/forms.js";
import { PAGE_SIZE, pager, table } from "../common/tables.js";
import { addArmForm } from "./add-arm.js";
import { armColumns } from "./arm-columns.js";
import { armRow } from "./arm-row.js";
import { coloursOf } from "./series.js";

const PROMISE =
  "A reward is received at once, and counted when those before it are in or have had their wait. Rates and means are adjusted for changes of the split, and the intervals hold however often you look.";

export function armsCard(change, actions) {
  let report;
  let ranks = new Map();
  const error = errorLine();
  const body = h("tbody");
  const showRows = keyedList(
    body,
    ({ arm }) => arm.arm,
    ({ arm }) => armRow(arm.arm, actions, error),
  );
  const pages = pager(showPage);
  const search = textInput({
    type: "search",
    ariaLabel: "Find an arm",
    placeholder: "Find an arm",
  });
  search.oninput = () => pages.show(matching(), 0);
  const adding = addArmForm(change, error);
  const note = h("p.hint");
  const arms = table("Arms", [], body);

  function matching() {
    const wanted = search.value.trim().toLowerCase();
    const rank = (arm) => ranks.get(arm.arm) ?? ranks.size;
    const found = report.arms.filter((arm) => arm.arm.toLowerCase().includes(wanted));
    return found.sort((a, b) => rank(a) - rank(b));
  }

  function showPage(shown) {
    const { headers, cellsOf } = armColumns(report, shown);
    const last = h("th", h("span.unseen", "Action"));
    setChildren(arms.querySelector("thead tr"), h("th", "Arm"), headers, last);
    const shared = { report, cellsOf, colours: coloursOf(report.arms) };
    showRows(shown.map((arm) => ({ arm, ...shared })));
  }

  const header = h("header.heading", h("div", h("h2", "Arms"), note), search);
  return {
    node: h("section.card.stack.arms", header, arms, pages.node, adding.node, error),
    update(latest) {
      report = latest;
      const isLong = report.arms.length > PAGE_SIZE;
      // Rows do not move under the pointer or the focus.
      if (isLong && !body.matches(":hover, :focus-within")) ranks = bestFirst(report);
      search.hidden = !isLong;
      setText(note, isLong ? `Most traffic first. ${PROMISE}` : PROMISE);
      adding.update(report);
      pages.show(matching());
    },
  };
}

function bestFirst({ arms, leader }) {
  const leads = (arm) => arm.arm === leader;
  const sorted = arms.toSorted(
    (a, b) => leads(b) - leads(a) || b.share - a.share || b.pulls - a.pulls,
  );
  return new Map(sorted.map((arm, place) => [arm.arm, place]));
}
