// A factor's levels: as typed, and as the API states them.

import { Problem } from "../common/api.js";
import { quoted } from "../common/format.js";
import { parseList, parseNumber } from "../common/typed.js";

const NUMERAL = String.raw`[-+−]?(?:\d+[.,]?\d*|\.\d+)(?:e[-+]?\d+)?`;
const UNIT = String.raw`(?!to\b|by\b)[^\d\s,;.:"“–-][^\s,;:–-]*`;
const AMOUNT = String.raw`([$€£¥]?)(${NUMERAL})\s?(${UNIT})??`;
const WITH_UNIT = new RegExp(`^${AMOUNT}$`, "i");
const RANGE = new RegExp(
  String.raw`^(?:from )?${AMOUNT}(?:\s+to\s+|\s*(?:\.\.|–|-|:)\s*)${AMOUNT}(?:\s+by\s+${AMOUNT})?$`,
  "i",
);

/** `{spec, unit}` from a list, or from a range such as `150 to 200 by 5`. */
export function parseLevels(text, name) {
  const range = RANGE.exec(text);
  if (range) {
    const amounts = [1, 4, 7].map((at) => range.slice(at, at + 3)).filter((parts) => parts[1]);
    const { numbers, unit } = inOneUnit(amounts, name);
    const [low, high, step] = numbers;
    if (!(low < high)) throw new Problem(`${name}: a range goes from low to high.`);
    return { spec: { low, high, step }, unit };
  }
  const levels = parseList(text, name);
  if (levels.length < 2) {
    throw new Problem(`${name}: give at least two levels, as in 1, 2; or a range, as in 1 to 2.`);
  }
  const amounts = levels.map((level) => WITH_UNIT.exec(level)?.slice(1));
  // In `100, 2OO` the letters are a slip, and no unit.
  const isSlip = levels.some(Number.isFinite) && levels.some((level) => /\d[a-z]+$/i.test(level));
  if (amounts.every(Boolean) && !isSlip && !/["“]/.test(text)) {
    const { numbers, unit } = inOneUnit(amounts, name);
    return { spec: numbers, unit };
  }
  const word = levels.find((level) => typeof level === "string");
  if (levels.some((level) => typeof level === "number")) {
    throw new Problem(
      `${name}: ${quoted(word)} is not a number; if these are categories, quote the numbers.`,
    );
  }
  return { spec: levels };
}

function inOneUnit(amounts, name) {
  const units = new Set(amounts.map(([sign, , unit]) => sign + (unit ?? "")).filter(Boolean));
  if (units.size > 1) {
    throw new Problem(`${name}: give the levels in one unit or, if they are labels, in quotes.`);
  }
  return { numbers: amounts.map(([, text]) => parseNumber(text, name)), unit: [...units][0] };
}

/** Undefined for a range. */
export const levelsOf = (spec) => (Array.isArray(spec) ? spec : spec.categories);

export const isContinuous = (spec) => !levelsOf(spec) && !spec.step && !spec.levels;

/** The levels of a range that has a `step`, or a number of `levels`. */
export function gridOf({ low, high, step, levels, scale }) {
  const gaps = levels ? levels - 1 : Math.floor((high - low) / step + 1e-9);
  const at = (place) => {
    if (step) return low + place * step;
    return scale === "log"
      ? low * (high / low) ** (place / gaps)
      : low + ((high - low) * place) / gaps;
  };
  return Array.from({ length: gaps + 1 }, (_, place) => Number(at(place).toPrecision(12)));
}

export const isNumeric = (spec) =>
  "low" in spec || (Array.isArray(spec) && spec.every((level) => typeof level === "number"));

export function describeLevels(spec) {
  if (levelsOf(spec)) return levelsOf(spec).join(", ");
  const spacing = spec.step ? ` by ${spec.step}` : spec.levels ? ` in ${spec.levels} levels` : "";
  return `${spec.low} to ${spec.high}${spacing}${spec.scale === "log" ? ", on a log scale" : ""}`;
}
