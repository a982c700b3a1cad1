// The table of arms, with their intervals, and adding and retiring them.

import { Problem } from "../common/api.js";
import { confirmed } from "../common/confirm.js";
import { button, h, keyedList, setChildren, setText } from "../common/dom.js";
import { count, exactPercent, percent, toResolution } from "../common/format.js";
import { attempt, errorLine, form, parseList, showFields, textInput } from "../common/forms.js";
import {
  intervalBars,
  intervalText,
  PAGE_SIZE,
  pager,
  resolutionOf,
  rowHeader,
  table,
} from "../common/tables.js";
import { coloursOf, OTHERS } from "./series.js";

export function armsCard(change) {
  let report;
  let ranks = new Map();
  const error = errorLine();
  const body = h("tbody");
  const showRows = keyedList(
    body,
    (arm) => arm.arm,
    (arm) => row(arm.arm, change, error),
  );
  const pages = pager((arms) => showRows(decorated(arms, report)));
  const search = textInput({
    type: "search",
    ariaLabel: "Find an arm",
    placeholder: "Find an arm",
  });
  search.oninput = () => pages.show(matching(), 0);
  const adding = addForm(change, error);
  const [note, meanHeader, predictedHeader] = [
    h("p.hint"),
    h("th.number"),
    h("th.number", "Predicted"),
  ];
  const intervalHeader = h("th", { colSpan: 2 });
  const columns = [
    h("th", "Arm"),
    h("th.number", "Traffic now"),
    h("th.number", "Decisions"),
    meanHeader,
    predictedHeader,
    intervalHeader,
    h("th", h("span.unseen", "Action")),
  ];

  function matching() {
    const wanted = search.value.trim().toLowerCase();
    const rank = (arm) => ranks.get(arm.arm) ?? ranks.size;
    const found = report.arms.filter((arm) => arm.arm.toLowerCase().includes(wanted));
    return found.sort((a, b) => rank(a) - rank(b));
  }

  const header = h("header.heading", h("div", h("h2", "Arms"), note), search);
  return {
    node: h(
      "section.card.stack.arms",
      header,
      table("Arms", columns, body),
      pages.node,
      adding.node,
      error,
    ),
    update(latest) {
      report = latest;
      const isLong = report.arms.length > PAGE_SIZE;
      // Rows do not move under the pointer or the focus.
      if (isLong && !body.matches(":hover, :focus-within")) ranks = bestFirst(report);
      search.hidden = !isLong;
      predictedHeader.hidden = !hasPredictions(report);
      setText(meanHeader, meanLabel(report));
      setText(intervalHeader, `${exactPercent(1 - report.alpha)} interval`);
      setText(
        note,
        `The intervals hold for all arms at once, however often you look.${isLong ? " Most traffic first." : ""}`,
      );
      adding.update(report);
      pages.show(matching());
    },
  };
}

const meanLabel = (report) => (report.reward.type === "binary" ? "Rate" : "Mean");
const hasPredictions = (report) => report.arms.some((arm) => arm.predicted !== null);

function bestFirst({ arms, leader }) {
  const leads = (arm) => arm.arm === leader;
  const sorted = arms.toSorted(
    (a, b) => leads(b) - leads(a) || b.share - a.share || b.pulls - a.pulls,
  );
  return new Map(sorted.map((arm, place) => [arm.arm, place]));
}

/** The arms of one page, each with what its row needs from the whole report. */
function decorated(arms, report) {
  const isRate = report.reward.type === "binary";
  const format = toResolution(resolutionOf(arms), isRate ? "percent" : "decimal");
  const shared = {
    format,
    bar: intervalBars(arms),
    label: meanLabel(report),
    predicts: hasPredictions(report),
  };
  const colours = coloursOf(report.arms);
  return arms.map((arm) => ({
    ...arm,
    ...shared,
    colour: colours.get(arm.arm) ?? OTHERS,
    badges: badgesOf(arm, report),
  }));
}

function badgesOf({ arm, active }, { winner, leader, serve }) {
  return [
    arm === winner && h("span.badge.good", "winner"),
    arm === leader && arm !== winner && h("span.badge", "leads"),
    arm === serve && h("span.badge", "served to all"),
    !active && h("span.badge", "retired"),
  ].filter(Boolean);
}

function row(name, change, error) {
  let isActive;
  const cell = (label) => {
    const node = h("td.number");
    // On a narrow screen the headers are gone, and each cell shows its own.
    node.dataset.label = label;
    return node;
  };
  const [share, pulls, mean, predicted] = ["Traffic now", "Decisions", "", "Predicted"].map(cell);
  const [badges, drawing, bounds] = [h("span.badges"), h("td.drawing"), h("td.number.bounds")];
  const action = button("button.quiet", "", () =>
    attempt(action, error, isActive ? retire : restore),
  );
  const title = rowHeader(h("span.swatch"), h("bdi", name), badges);
  const node = h(
    "tr",
    title,
    share,
    pulls,
    mean,
    predicted,
    drawing,
    bounds,
    h("td.action", action),
  );

  async function retire() {
    const agreed = await confirmed({
      title: `Retire “${name}”?`,
      text: "Nobody will get it any more. It keeps its results, and you can restore it.",
      verb: "Retire",
    });
    if (agreed) await change("DELETE", ["arms", name]);
  }

  const restore = () => change("PUT", ["arms", name], {});

  function update(arm) {
    isActive = arm.active;
    node.classList.toggle("retired", !isActive);
    node.style.setProperty("--series", `var(--${arm.colour})`);
    setChildren(badges, ...arm.badges);
    setText(share, percent(arm.share));
    setText(pulls, count(arm.pulls));
    setText(mean, arm.format(arm.mean));
    Object.assign(mean, { title: `From ${count(arm.observed)} counted` }).dataset.label = arm.label;
    setText(predicted, arm.format(arm.predicted));
    predicted.hidden = !arm.predicts;
    setChildren(drawing, arm.bar(arm));
    setText(bounds, arm.mean === null ? "no results yet" : intervalText(arm, arm.format));
    setText(action, isActive ? "Retire" : "Restore");
    action.ariaLabel = `${action.textContent} ${name}`;
  }

  return { node, update };
}

function addForm(change, error) {
  let report;
  const name = textInput({
    required: true,
    ariaLabel: "Name of a new arm",
    placeholder: "Name of a new arm",
  });
  const vector = textInput({ required: true, ariaLabel: "Its vector" });
  const vectorField = h("fieldset", vector);

  async function add() {
    const arm = name.value.trim();
    if (!arm) throw new Problem("Give the new arm a name.");
    if (report.arms.some((known) => known.arm === arm && known.active)) {
      throw new Problem(`There is an arm named “${arm}” already.`);
    }
    await change(
      "PUT",
      ["arms", arm],
      vectorField.hidden ? {} : { vector: parseList(vector.value, "Vector") },
    );
    node.reset();
  }

  const node = form("form.inline", error, add, name, vectorField, h("button", "Add arm"));
  return {
    node,
    update(latest) {
      report = latest;
      showFields(vectorField, Boolean(report.vector_size));
      vector.placeholder = `Its ${report.vector_size} numbers, with commas`;
    },
  };
}
