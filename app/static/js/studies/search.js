// How a search stands: its best run, the best result by round, and what is left to gain.

import { settingText } from "../analysis/findings.js";
import { stillChart, themed, titled, wholeTicks } from "../common/charts.js";
import { figures, h } from "../common/dom.js";
import { number, plural } from "../common/format.js";

const WHEN_TO_STOP =
  "Stop when the likely gain is less than you care about, and two or three rounds have brought nothing.";

/** `nextRound` is the button that adds runs. */
export function searchView(nextRound, signal) {
  let shownFor;
  let showing = new AbortController();
  const content = h("div.stack");
  const node = h(
    "section.card.stack",
    { ariaLabel: "Best run so far", hidden: true },
    content,
    h("div.buttons", nextRound),
  );

  function show({ search, runs, plan }) {
    node.hidden = !search;
    if (!search || shownFor === (shownFor = JSON.stringify([search, runs]))) return;
    showing.abort();
    showing = new AbortController();
    const names = [plan.response ?? "reward"].flat();
    const waiting = runs.filter((run) => !run.failed && names.every((name) => run[name] === null));
    nextRound.parentNode.hidden = waiting.length > 0;
    const plots = names.map((name) =>
      stillChart(`The best ${name} by round`, AbortSignal.any([signal, showing.signal]), () =>
        roundsFigure(name, search.by_round, runs),
      ),
    );
    content.replaceChildren(
      h("header", h("h2", "Best run so far"), h("p.hint", WHEN_TO_STOP)),
      h("p.verdict", search.summary),
      h("dl.figures.best", figures(bestFigures(search.best_run, plan))),
      h("div.multiples.rounds", plots),
      h("p.hint", "Each dot is a run. The line is the best result up to the end of each round."),
      h(
        "p.warning-note",
        waiting.length
          ? `Next, enter the results of ${plural(waiting.length, "run")}, under Runs.`
          : "",
      ),
    );
  }

  return { node, show };
}

const bestFigures = ({ arm, settings = {}, results }, { factors = {} }) => [
  ...(arm === undefined ? [] : [["Candidate", arm]]),
  ...Object.entries(settings).map(([name, level]) => [name, settingText(level, factors[name])]),
  ...Object.entries(results).map(([name, result]) => [name, number(result), "as measured"]),
];

function roundsFigure(name, leaders, runs) {
  const measured = runs.filter((run) => run[name] !== null);
  const dots = {
    x: measured.map(({ round }) => round),
    y: measured.map((run) => run[name]),
    text: measured.map(({ run }) => `run ${run}`),
    mode: "markers",
    marker: { size: 7, color: themed("series-other"), opacity: 0.8 },
    hovertemplate: "%{text}: %{y:,.4~r}<extra></extra>",
  };
  const best = {
    x: leaders.map(({ round }) => round),
    y: leaders.map(({ results }) => results[name]),
    mode: "lines+markers",
    line: { width: 2, color: themed("series-0") },
    marker: { size: 9 },
    hoverinfo: "skip",
  };
  const [first, last] = [runs[0].round, leaders.at(-1).round];
  return {
    traces: [dots, best],
    hovermode: "closest",
    x: { ...titled("Round"), ...wholeTicks(last - first), range: [first - 0.3, last + 0.3] },
    y: titled(name),
  };
}
