// The featured arm's lift as the test went on, inside its interval.

import { band, fromZero, plainLabel, themed } from "../common/charts.js";

const ZOOM = 2.5; // in widths of the last interval: the first ones are enormous

/** The points that have a lift for this arm. `position(point)` is along the horizontal axis. */
export function liftPoints(points, arm, measure, position) {
  return points
    .map((point) => ({ x: position(point), ...point[`${measure}s`]?.[arm] }))
    .filter(({ estimate }) => estimate != null);
}

export function liftFigure(points, name, colour, measure, x) {
  const last = points.at(-1);
  const size = Math.abs(last.estimate) || 1;
  const reach =
    ZOOM * ((last.upper ?? last.estimate + size) - (last.lower ?? last.estimate - size));
  const top = Math.max(last.estimate + reach / 2, reach / 10);
  const least = measure === "lift" ? -1 : -Infinity;
  const bottom = Math.max(Math.min(last.estimate - reach / 2, -reach / 10), least);
  const drawn = points.map(({ x, estimate, lower, upper }) => ({
    x,
    mean: estimate,
    lower: lower ?? bottom,
    upper: upper ?? top,
  }));
  const formats = measure === "lift" ? { tickformat: "+.3~%", hoverformat: "+.1%" } : {};
  return {
    traces: band(drawn, themed(colour), { name: plainLabel(name) }),
    x,
    y: { range: [bottom, top], ...formats, ...fromZero() },
  };
}
