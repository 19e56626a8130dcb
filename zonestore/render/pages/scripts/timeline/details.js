// What the panel below a timeline says of a chosen row or range.

import { h, remark } from "zonestore/dom.js";
import { histogramChart } from "zonestore/durations.js";
import { flameView } from "zonestore/flame.js";
import { nameCell } from "zonestore/page.js";
import { KIND_AND_NAME, numbers, Table } from "zonestore/table.js";
import { exactly } from "zonestore/timeline/ruler.js";
import { count, counted, duration, percent } from "zonestore/units.js";

/** @import { Description, Path, Place, Range, Source, Standing, Summary } from "./types.d.ts" */

const MOST_ARROWS_LISTED = 12;
const GRIP_STEP = 40;
// A row's first facts are its times.
const TIMES = 4;
const SAVED_AS = { zones: ".zones", perfetto: ".pftrace", chrome: ".json", tracy: ".tracy" };
/** By type, for an edge that leaves the zone and for one that leads to it. @type {Record<string, string[]>} */
const ARROWS = {
  launch: ["Launches", "Launched by"],
  flow: ["Leads to", "Follows from"],
  sync: ["Awaited by", "Waits for"],
};

/** The upper edge of the panel, which sets its height. @param {HTMLElement} panel */
export function grip(panel) {
  const growBy = (/** @type {number} */ pixels) => {
    panel.style.height = `${Math.max(panel.offsetHeight + pixels, 0)}px`;
  };
  const element = h("div.grip", {
    role: "separator",
    tabindex: 0,
    "aria-label": "Height of the panel",
    onpointerdown: (/** @type {PointerEvent} */ event) => {
      event.preventDefault();
      element.setPointerCapture(event.pointerId);
    },
    onpointermove: (/** @type {PointerEvent} */ event) =>
      element.hasPointerCapture(event.pointerId) && growBy(panel.getBoundingClientRect().top - event.clientY),
    onkeydown: (/** @type {KeyboardEvent} */ event) => {
      if (event.key !== "ArrowUp" && event.key !== "ArrowDown") return;
      event.preventDefault();
      growBy(event.key === "ArrowUp" ? GRIP_STEP : -GRIP_STEP);
    },
  });
  return element;
}

/** @param {Description} row @param {HTMLElement} standing Filled in later. @param {(place: Place) => void} choose */
export function rowDetails(row, standing, choose) {
  const arrows = row.arrows
    .slice(0, MOST_ARROWS_LISTED)
    .map((arrow) => [
      ARROWS[arrow.type][Number(arrow.isIncoming)],
      h("button.link", { onclick: () => choose(arrow), title: arrow.name }, arrow.name),
    ]);
  const more = row.arrows.length - arrows.length;
  const facts = row.facts.map(([column, value]) => [
    column.replace(/_ns$/, "").replaceAll("_", " "),
    shown(column, value),
  ]);
  if (row.duration < 0) facts.unshift(["duration", "incomplete"]);
  const callers = row.stack.slice(0, -1).reverse();
  return h(
    "div.columns",
    {},
    h(
      "div",
      {},
      pairs([...facts.slice(0, TIMES), ...arrows, ...facts.slice(TIMES)]),
      more > 0 && remark(`And ${counted(more, "further arrow")}.`),
    ),
    row.args.length > 0 && h("div", {}, h("h4", {}, "Arguments"), pairs(row.args)),
    callers.length > 0 &&
      h(
        "div",
        {},
        h("h4", {}, "Stack"),
        h(
          "ol.stack",
          {},
          callers.map((name) => h("li", { title: name }, name)),
        ),
      ),
    standing,
  );
}

/** @param {Standing | null} standing @param {Description} row @param {string} kind */
export function standingView(standing, row, kind) {
  const all = standing?.counts.reduce((sum, more) => sum + more, 0) ?? 0;
  if (!standing || all < 2) return null;
  const others = `${count(all)} ${standing.isOfAll ? "" : "nearest "}of this name`;
  return [
    h("h4", {}, `Longer than ${percent(standing.shorter / all)} of the ${others}`),
    histogramChart(standing.edges, [{ label: "Zones", style: kind, counts: standing.counts }], {
      height: 140,
      markers: [["this", row.duration]],
    }),
  ];
}

/** @param {Summary} summary */
export function rangeDetails({ rows, leftOut, trees, remark: caveat }) {
  if (!rows.length) return remark("No complete zone lies in this range.");
  const colour = (/** @type {Record<string, unknown>} */ row) => row.counted && row.kind;
  const columns = [
    KIND_AND_NAME,
    numbers("Count", "count", count),
    numbers("Total", "total_ns", duration, colour),
    numbers("Self", "self_ns", duration, colour),
    numbers("Max", "max_ns", duration),
  ];
  const table = new Table("Zones in the range", columns, rows, { sortedBy: "Total" });
  return h(
    "div.columns.wide",
    {},
    h(
      "div",
      {},
      table.element,
      leftOut > 0 && remark(`Left out: ${counted(leftOut, "name")}.`),
      caveat && remark(caveat),
    ),
    trees.length > 0 && h("div", {}, flameView(trees)),
  );
}

/** @param {Path} path */
export function pathDetails({ rows, length }) {
  if (!rows.length) return remark("Nothing runs in this range.");
  const columns = [
    { ...KIND_AND_NAME, cell: (row) => (row.kind ? KIND_AND_NAME.cell(row) : nameCell(row.name)) },
    numbers("On the path", "critical_ns", duration, (row) => row.kind),
    numbers("Share", "critical_ns", (ns) => percent(ns / length)),
  ];
  return new Table("The critical path by name", columns, rows, { sortedBy: "On the path" }).element;
}

/** @param {Source} source @param {Range} range */
export function saveLinks(source, { since, until }) {
  const stem = `${source.outline.title.split(".")[0]}-${since}-${until}`;
  const links = Object.entries(SAVED_AS).map(([format, suffix]) =>
    h("a", { href: source.saved?.(since, until, format), download: stem + suffix }, suffix),
  );
  return source.saved && h("span.save", {}, "Save as", links);
}

/** Times come with all their digits. @param {string} column @param {string} value */
function shown(column, value) {
  if (!column.endsWith("_ns") || !/^-?\d+$/.test(value)) return value;
  if (column === "offset_ns") return exactly(BigInt(value));
  if (/(start|end)_ns$/.test(column)) return `${value} ns`;
  return Math.abs(Number(value)) < 1000
    ? `${value} ns`
    : `${duration(Number(value))} (${BigInt(value).toLocaleString("en-US")} ns)`;
}

/** @param {(string | HTMLElement)[][]} entries */
function pairs(entries) {
  return h(
    "dl.pairs",
    {},
    entries.map(([label, value]) => [h("dt", {}, label), h("dd", {}, value)]),
  );
}
