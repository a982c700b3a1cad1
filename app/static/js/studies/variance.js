// The fraction-of-design-space plot: prediction variance against the part of the pool below it.

import { levelLine, themed } from "../common/charts.js";

/** With equal noise, no design has a maximum below the rank (Kiefer and Wolfowitz). */
export function varianceFigure({ prediction_variance: percentiles, rank }, hasEqualNoise) {
  const accent = themed("series-0");
  const traces = [
    {
      x: percentiles.map((_, percent) => percent / 100),
      y: percentiles,
      mode: "lines",
      fill: "tozeroy",
      fillcolor: `${accent}1f`,
      line: { width: 2, color: accent },
      hovertemplate: "at most %{y:.4~g}<extra></extra>",
    },
  ];
  return {
    traces,
    x: {
      range: [0, 1],
      tickformat: ".0%",
      title: { text: "Share of the candidates", standoff: 10 },
    },
    y: { range: [0, 1.15 * Math.max(rank, ...percentiles)] },
    shapes: hasEqualNoise ? [levelLine(rank)] : [],
  };
}
