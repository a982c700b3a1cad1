// Shows the page that the address names.

import { designsPage } from "./designs/page.js";
import { createPage } from "./sessions/create.js";
import { listPage } from "./sessions/list.js";
import { sessionPage } from "./sessions/page.js";

let visit = new AbortController();
// Built once, so that a look at the sessions does not lose a half-typed plan.
let designs;

function pageFor(path, query, signal) {
  if (path === "/designs") return (designs ??= designsPage());
  if (path === "/new") return createPage();
  if (path === "/session" && query.get("name")) return sessionPage(query.get("name"), signal);
  return listPage(query.getAll("after"), signal);
}

function show() {
  visit.abort();
  visit = new AbortController();
  const [path, query] = location.hash.slice(1).split("?");
  const page = pageFor(path, new URLSearchParams(query), visit.signal);
  document.getElementById("page").replaceChildren(page);
  const section = path === "/designs" ? "designs" : "sessions";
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
