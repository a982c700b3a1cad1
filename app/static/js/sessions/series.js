// Which arms have a colour of their own, in the table and in the charts alike.

const COLOURS = 8;
export const OTHERS = "series-other";

/** A map from name to the style sheet's variable, in the arms' order. The busiest are chosen. */
export function coloursOf(arms) {
  const traffic = (arm) => Math.max(arm.pulls, arm.observed);
  const busiest = new Set(arms.toSorted((a, b) => traffic(b) - traffic(a)).slice(0, COLOURS));
  return new Map(
    arms.filter((arm) => busiest.has(arm)).map(({ arm }, place) => [arm, `series-${place}`]),
  );
}
