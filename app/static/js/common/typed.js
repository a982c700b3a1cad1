// Numbers and lists as people type them.

import { Problem } from "./api.js";

const NUMBER = /^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$/i;

/** With a decimal point or comma. Undefined if it is no number. */
export function parseNumber(text, label) {
  if (/^[-+]?[1-9]\d{0,2},\d{3}$/.test(text)) {
    throw new Problem(
      `${label ? `${label}: ` : ""}the comma in ${text} may mark decimals or thousands; write it with a point or with neither.`,
    );
  }
  const plain = text.replace("−", "-").replace(",", ".");
  return NUMBER.test(plain) && Number.isFinite(Number(plain)) ? Number(plain) : undefined;
}

/** The items of `1, 2.5, rye` or of `0,5; 1,5`, as text. */
export function splitList(text, label) {
  const hasSemicolons = text.includes(";");
  if (!hasSemicolons && /\d,\d/.test(text) && /,\s/.test(text)) {
    throw new Problem(
      `${label}: a comma both separates the values and stands inside a number; write 0.5 and 1000.`,
    );
  }
  const items = text.split(hasSemicolons ? ";" : /[,\t]/);
  return items.map((item) => item.trim()).filter(Boolean);
}

/** Numbers become numbers, unless they are quoted. */
export function parseList(text, label) {
  return splitList(text, label).map((item) =>
    /^(".+"|“.+”)$/.test(item) ? item.slice(1, -1) : (parseNumber(item, label) ?? item),
  );
}

/** A session's or a study's. */
export function parseName(text) {
  const name = text.trim();
  if (!name || name.includes("/")) throw new Problem("Name: give some text without a slash.");
  return name;
}
