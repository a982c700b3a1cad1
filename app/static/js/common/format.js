// Numbers as people read them. The language is the page's, as the server's sentences are.

const MISSING = "–";

const formatter = (options) => {
  const { format } = new Intl.NumberFormat("en", options);
  return (value) => (value == null ? MISSING : format(value).replace("-", "−"));
};

export const count = formatter({ maximumFractionDigits: 0, signDisplay: "negative" });
export const percent = formatter({ style: "percent", minimumFractionDigits: 1 });
export const wholePercent = formatter({ style: "percent" });
export const exactPercent = formatter({ style: "percent", maximumSignificantDigits: 12 });

/** Rounded down, because a proven bound must not be overstated. */
export function boundPercent(value, decimals) {
  return formatter({ style: "percent", maximumFractionDigits: decimals, roundingMode: "floor" })(
    value,
  );
}

const ordinary = formatter({
  maximumSignificantDigits: 4,
  roundingPriority: "morePrecision",
  maximumFractionDigits: 0,
});
const scientific = formatter({ notation: "scientific", maximumSignificantDigits: 4 });

export function number(value) {
  const size = Math.abs(value);
  return value && (size < 1e-4 || size >= 1e9) ? scientific(value) : ordinary(value);
}

/** A format with enough decimals to show `resolution`, the same for all the values of a table. */
export function toResolution(resolution, style = "decimal", signDisplay = "negative") {
  const shown = style === "percent" ? 100 * resolution : resolution;
  const isUsable = shown > 1e-7 && shown < 1e9;
  if (!isUsable && style !== "percent") return number;
  const decimals = isUsable ? Math.max(0, 1 - Math.floor(Math.log10(shown))) : 1;
  return formatter({
    style,
    minimumFractionDigits: decimals,
    maximumFractionDigits: decimals,
    signDisplay,
  });
}

export const listed = (items) => new Intl.ListFormat("en-GB").format(items);
export const quoted = (name) => `“${name}”`;

export const plural = (amount, noun) => `${count(amount)} ${noun}${amount === 1 ? "" : "s"}`;

export function duration(seconds) {
  const units = Object.entries({ day: 86_400, hour: 3_600, minute: 60 });
  const [unit, size] = units.find(([, length]) => seconds % length === 0) ?? ["second", 1];
  return formatter({ style: "unit", unit, unitDisplay: "long" })(seconds / size);
}

export function moment(time) {
  return new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
}
