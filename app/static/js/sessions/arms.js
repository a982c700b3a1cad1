// The table of arms.

import { h, keyedList, setChildren, setText } from "../common/dom.js";
import { count, exactPercent, percent, toResolution } from "../common/format.js";
import { errorLine, textInput } from "../common/forms.js";
import { intervalBars, PAGE_SIZE, pager, resolutionOf, table } from "../common/tables.js";
import { addArmForm } from "./add-arm.js";
import { armRow } from "./arm-row.js";
import { coloursOf } from "./series.js";

const PROMISE = "The intervals hold for all arms at once, however often you look.";

export function armsCard(change) {
  let report;
  let ranks = new Map();
  const error = errorLine();
  const body = h("tbody");
  const showRows = keyedList(
    body,
    ({ arm }) => arm.arm,
    ({ arm }) => armRow(arm.arm, change, error),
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
    const isRate = report.reward.type === "binary";
    const format = toResolution(resolutionOf(shown), isRate ? "percent" : "decimal");
    const columns = numberColumns(report, isRate ? "Rate" : "Mean", format);
    setChildren(
      arms.querySelector("thead tr"),
      h("th", "Arm"),
      ...columns.map(({ label }) => h("th.number", label)),
      h("th", { colSpan: 2 }, `${exactPercent(1 - report.alpha)} interval`),
      h("th", h("span.unseen", "Action")),
    );
    const shared = {
      report,
      columns,
      format,
      bar: intervalBars(shown),
      colours: coloursOf(report.arms),
    };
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

function numberColumns({ arms }, meanLabel, format) {
  const hasOutsideResults = arms.some((arm) => arm.observed > arm.pulls);
  const hasPredictions = arms.some((arm) => arm.predicted !== null);
  return [
    { label: "Traffic now", text: (arm) => percent(arm.share) },
    { label: "Decisions", text: (arm) => count(arm.pulls) },
    hasOutsideResults && { label: "Counted", text: (arm) => count(arm.observed) },
    { label: meanLabel, text: (arm) => format(arm.mean) },
    hasPredictions && { label: "Predicted", text: (arm) => format(arm.predicted) },
  ].filter(Boolean);
}

function bestFirst({ arms, leader }) {
  const leads = (arm) => arm.arm === leader;
  const sorted = arms.toSorted(
    (a, b) => leads(b) - leads(a) || b.share - a.share || b.pulls - a.pulls,
  );
  return new Map(sorted.map((arm, place) => [arm.arm, place]));
}
