// Shows the page that the address names.

import { analysePage } from "./analysis/page.js";
import { withChoices } from "./common/choices.js";
import { filePage } from "./common/drafts.js";
import { comparePage } from "./comparisons/page.js";
import { poolPage } from "./pools/page.js";
import { createPage } from "./sessions/create.js";
import { sessionsPage } from "./sessions/list.js";
import { sessionPage } from "./sessions/page.js";
import { studiesPage } from "./studies/list.js";
import { studyPage } from "./studies/page.js";
import { planningPage } from "./studies/planning.js";

// Each is its part of the site, and a function of the address's query and of a signal.
const PAGES = {
  "/": ["sessions", sessionsPage],
  "/new": ["sessions", withChoices("New session", createPage)],
  "/session": ["sessions", sessionPage],
  "/compare": ["sessions", filePage(comparePage)],
  "/pool": ["pools", withChoices("Design on a pool of arms", poolPage)],
  "/studies": ["studies", studiesPage],
  "/plan": ["studies", withChoices("New study", planningPage)],
  "/study": ["studies", studyPage],
  "/analyse": ["studies", withChoices("Analyse a table", filePage(analysePage))],
};
let visit = new AbortController();

function show() {
  visit.abort();
  visit = new AbortController();
  const [path, query] = location.hash.slice(1).split("?");
  const [section, build] = PAGES[path] ?? PAGES["/"];
  const page = build(new URLSearchParams(query), visit.signal);
  document.getElementById("page").replaceChildren(page);
  for (const link of document.querySelectorAll("[data-section]")) {
    link.ariaCurrent = link.dataset.section === section ? "page" : null;
  }
  const heading = page.querySelector("h1");
  document.title = `${heading.textContent} · nextarm`;
  return heading;
}

addEventListener("hashchange", () => {
  show().focus({ preventScroll: true });
  scrollTo(0, 0);
});
show();
