// The list of studies.

import { studyPath } from "../common/api.js";
import { badge, card, h, pageHeading, setChildren, setText } from "../common/dom.js";
import { count, moment } from "../common/format.js";
import { studyLink } from "../common/links.js";
import { listing } from "../common/listing.js";
import { rowHeader } from "../common/tables.js";

export function studiesPage(query, signal) {
  const columns = [
    h("th", "Study"),
    h("th", "State"),
    h("th.number", "Results"),
    h("th.optional", "Created"),
  ];
  const heading = pageHeading(
    "Studies",
    h("p.hint", "Experiments on an oven, a recipe or a process: the runs that tell you the most."),
    h("a.button", { href: "#/analyse" }, "Analyse a table"),
    h("a.button.primary", { href: "#/plan" }, "New study"),
  );
  const emptyState = () =>
    card(
      "No studies yet",
      "Press New study to plan one, or analyse results that you have already.",
    );
  const list = { label: "Studies", path: studyPath(), columns, row, emptyState };
  return h("div.stack", heading, listing(list, query, signal));
}

function row({ name }) {
  const [state, results, created] = [h("td"), h("td.number"), h("td.optional")];
  return {
    node: h("tr", rowHeader(h("a", { href: studyLink(name) }, name)), state, results, created),
    update(study) {
      const isDone = study.measured === study.runs;
      const open = study.measured ? "Under way" : "Planned";
      setChildren(state, isDone ? badge("Finished", "good") : badge(open));
      setText(results, `${count(study.measured)} of ${count(study.runs)}`);
      setText(created, moment(study.created));
    },
  };
}
