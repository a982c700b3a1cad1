// Turns the API's snapshots of running totals into the points of the charts.

const MOST_STEPS = 40;
const LEAST_STEP = 20;
const NOISY_START = 0.04;
const FEW_REWARDS = 20;

const sum = (values) => values.reduce((total, value) => total + value, 0);

/** Each snapshot with `served`, the traffic of each arm so far, and its `total`. */
export function withTraffic(snapshots) {
  // A backend that sends only totals makes no decisions, so its traffic is what it reports.
  const source = sum(snapshots.at(-1)?.pulls ?? []) ? "pulls" : "observed";
  const points = snapshots.map((point) => ({
    ...point,
    served: point[source],
    total: sum(point[source]),
  }));
  // The last snapshot is the present, which says nothing new if the session is idle.
  const counted = (point) => point.total + sum(point.observed);
  const [before, now] = points.slice(-2);
  if (!now || counted(now) !== counted(before)) return points;
  return [...points.slice(0, -2), { ...now, time: before.time }];
}

/** Each arm's `shares` of the traffic since the point before. Short steps are merged: they are noise. */
export function splits(points) {
  const last = points.at(-1);
  const total = last?.total ?? 0;
  const step = Math.max(total / MOST_STEPS, Math.min(LEAST_STEP, total / 2));
  const kept = [];
  let before = { served: [], total: 0 };
  for (const point of points) {
    const traffic = point.total - before.total;
    const leavesEnough = point === last || total - point.total >= step;
    if (!traffic || traffic < step || !leavesEnough) continue;
    const shares = point.served.map(
      (served, arm) => (served - (before.served[arm] ?? 0)) / traffic,
    );
    kept.push({ ...point, shares });
    before = point;
  }
  // The first step reaches back to the start.
  return kept.length && points[0].served !== kept[0].served
    ? [{ ...kept[0], ...points[0] }, ...kept]
    : kept;
}

/** The points at which an arm's mean is worth drawing. The first rewards would set the scale. */
export function settled(points, arm) {
  const last = points.at(-1);
  const isSteady = ({ observed, means }) =>
    means[arm] != null &&
    sum(observed) >= NOISY_START * sum(last.observed) &&
    observed[arm] >= Math.min(FEW_REWARDS, last.observed[arm] / 4);
  const isNews = (point, place) =>
    point === last || String(point.means) !== String(points[place - 1]?.means);
  return points.filter((point, place) => isSteady(point) && isNews(point, place));
}
