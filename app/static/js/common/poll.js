// Keeps a page fresh, with one request under way at a time.

import { call, Problem } from "./api.js";
import { h, setText } from "./dom.js";

const PAUSE = 2_000;
const LONGEST_PAUSE = 15_000;
const TIMEOUT = 30_000;

/**
 * Runs `load(get)` again and again until `signal` aborts, and not while the tab is hidden.
 * Returns the element that shows its failures, and a function that asks for a run soon.
 */
export function poll(signal, load, usualPause = PAUSE) {
  const failure = h("p.error", { role: "status" });
  const get = (path) => call("GET", path, { signal, timeout: TIMEOUT });
  let timer, running, runAgain, loadedAt;
  let tookBefore = 0;

  async function refresh() {
    clearTimeout(timer);
    runAgain = running;
    if (running || signal.aborted || (document.hidden && loadedAt)) return;
    running = true;
    const started = performance.now();
    let least = PAUSE;
    try {
      await load(get);
      [loadedAt, least] = [new Date(), usualPause];
      setText(failure, "");
    } catch (error) {
      if (signal.aborted) return;
      if (!(error instanceof Problem)) reportError(error);
      const age = loadedAt ? ` These figures are from ${loadedAt.toLocaleTimeString()}.` : "";
      setText(failure, `${error.message}${age} Trying again…`);
    }
    running = false;
    // A report that is slow time after time is asked for less often, to spare the server.
    const took = performance.now() - started;
    const pause = Math.max(least, Math.min(5 * Math.min(took, tookBefore), LONGEST_PAUSE));
    tookBefore = took;
    timer = setTimeout(refresh, runAgain ? 0 : pause);
  }

  document.addEventListener("visibilitychange", refresh, { signal });
  timer = setTimeout(refresh);
  return { failure, refresh };
}
