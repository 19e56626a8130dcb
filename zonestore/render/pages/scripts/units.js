// Numbers as the command line writes them, so that a figure on a page can be found again there.

/** @type {[string, number][]} */
const UNITS = [
  ["ns", 1],
  ["us", 1e3],
  ["ms", 1e6],
  ["s", 1e9],
];
/** @type {[string, number][]} */
const SIZES = ["kB", "MB", "GB", "TB"].map((name, at) => [name, 1000 ** (at + 1)]);
export const NO_VALUE = "-";

function unitOf(ns) {
  return UNITS.find(([, size]) => Math.abs(ns) < 999.5 * size) ?? UNITS[UNITS.length - 1];
}

// Python takes an exact tie to the even digit, and toFixed to the larger one.
function fixed(value, digits) {
  if (!Number.isInteger(value * 16)) return value.toFixed(digits);
  const format = { minimumFractionDigits: digits, maximumFractionDigits: digits };
  return value.toLocaleString("en-US", { ...format, roundingMode: "halfEven", useGrouping: false });
}

export function duration(ns) {
  if (ns === null || ns === undefined) return NO_VALUE;
  if (Math.abs(ns) < 1000) return `${ns} ns`;
  const [unit, size] = unitOf(ns);
  const magnitude = Math.abs(ns / size);
  return `${fixed(ns / size, magnitude < 9.995 ? 2 : magnitude < 99.95 ? 1 : 0)} ${unit}`;
}

// Exact where three digits cannot tell the ends apart.
export function range(low, high) {
  const format = duration(low) === duration(high) ? tick : duration;
  return `${format(low)} to ${format(high)}`;
}

export function change(ns) {
  return ns > 0 ? `+${duration(ns)}` : duration(ns);
}

export function offset(ns) {
  return `${fixed(ns / 1e6, 3)} ms`;
}

export function count(number) {
  return number === null || number === undefined ? NO_VALUE : number.toLocaleString("en-US");
}

export function shortCount(number) {
  return number.toLocaleString("en-US", { notation: "compact", maximumSignificantDigits: 3 });
}

export function counted(number, noun) {
  return `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
}

// The unit is `ns`, `bytes`, `percent`, a plural such as `samples`, or empty.
export function amount(value, unit) {
  if (value === null || value === undefined) return NO_VALUE;
  if (unit === "ns") return duration(Math.round(value));
  if (unit === "percent") return `${count(value)}%`;
  const size = unit === "bytes" && SIZES.findLast(([, step]) => Math.abs(value) >= 0.9995 * step);
  if (size) return `${Number((value / size[1]).toPrecision(3))} ${size[0]}`;
  return `${count(value)} ${value === 1 && unit === "bytes" ? "byte" : unit}`.trim();
}

export function percent(share) {
  return `${fixed(share * 100, 1)}%`;
}

// A round time on an axis, with as many digits as it has.
export function tick(ns) {
  const [unit, size] = unitOf(ns);
  return ns === 0 ? "0" : `${Number((ns / size).toPrecision(12))} ${unit}`;
}
