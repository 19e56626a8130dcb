// The table of names, and beside it all about the one that is chosen.

import { recall, remember } from "zonestore/address.js";
import { badge, figures, fill, h, legend, remark, searchBox } from "zonestore/dom.js";
import { histogramChart, overTimeChart } from "zonestore/durations.js";
import { sum } from "zonestore/lists.js";
import { fullName, matcher, nameCell, nameHeading } from "zonestore/page.js";
import { KIND_AND_NAME, nameColumn, numbers, Table, TO_TIMELINE } from "zonestore/table.js";
import { count, counted, duration, NO_VALUE, offset } from "zonestore/units.js";

const ROLES = {
  annotation: "A range around GPU work, whose time it repeats",
  wait: "Waits for other work",
  profiler: "The profiler's own zone",
};

// The keys of the address that say which name is chosen. Rows of one name differ in their kind and role.
export const NAME_KEYS = ["name", "as"];

/** @typedef {{ name: number, kind: string, role?: string }} Named */

/**
 * A table with a search box above it, beside what `describe` makes of the chosen row.
 * @template {Named} Row
 * @param {string} label
 * @param {import("./table.js").Column<Row>[]} columns
 * @param {Row[]} rows
 * @param {(row: Row) => unknown} describe
 * @param {object} [options]
 * @param {{ search?: string }} [options.state] Outlasts the view.
 * @param {Row} [options.first] Is chosen unless the address names another.
 * @param {string} [options.sortedBy]
 * @param {HTMLElement} [options.controls]
 * @param {(row: Row) => void} [options.onOpen]
 */
export function namesView(label, columns, rows, describe, { state = {}, first, sortedBy, controls, onOpen } = {}) {
  const detail = h("div.detail", { role: "region", "aria-label": "The chosen name" });
  const status = h("span.status", { role: "status" });
  const sortOf = (/** @type {Row} */ { kind, role }) => [kind, role].filter(Boolean).join("_");
  let isReady = false;
  const onChoose = (/** @type {Row} */ row) => {
    if (isReady) remember({ name: fullName(row.name), as: sortOf(row) });
    const opener = onOpen && h("button", { onclick: () => onOpen(row) }, TO_TIMELINE);
    fill(detail, h("div.named", {}, badge(row.kind), nameHeading(row.name), opener), describe(row));
  };
  const table = new Table(label, columns, [], { onChoose, onOpen, sortedBy });
  const search = (/** @type {string} */ text) => {
    state.search = text;
    const matches = matcher(text);
    const found = rows.filter((row) => matches(row.name));
    const named = found.filter((row) => fullName(row.name) === recall("name"));
    fill(detail);
    table.setRows(found, named.find((row) => sortOf(row) === recall("as")) ?? named[0] ?? first);
    fill(status, found.length < rows.length && `${count(found.length)} of `, counted(rows.length, "name"));
  };
  search(state.search ?? "");
  isReady = true;
  const toolbar = h("div.toolbar", {}, searchBox("Search names", search, state.search), status, controls);
  return h("div.split", {}, h("div.master", {}, toolbar, table.element), detail);
}

export function zonesView(groups, axis, state, links) {
  const rows = groups.flatMap((group) => group.rows);
  if (!rows.length) return remark("There are no complete zones to show.");
  // A name with a single zone would make an empty first view.
  const first = rows.filter((row) => row.count > 2 && row.role === "work").sort((a, b) => b.total_ns - a.total_ns)[0];
  const timed = rows.some((row) => row.total_ns !== null);
  // Zones that are not counted would dwarf all other bars, and so have none and come last.
  const colour = (row) => row.counted && row.kind;
  const times = [
    numbers("Total", "total_ns", duration, colour),
    numbers("Self", "self_ns", duration, colour),
    numbers("Mean", "mean_ns", duration),
    numbers("Max", "max_ns", duration),
  ];
  const named = { ...KIND_AND_NAME, cell: (row) => KIND_AND_NAME.cell(row, roleTag(row)) };
  const columns = [named, numbers("Count", "count", count), ...(timed ? times : [])];
  const leftOut = sum(groups, (group) => group.left_out);
  return [
    namesView("Zones", columns, rows, (row) => zoneDetail(row, axis, links), {
      state,
      first,
      sortedBy: timed ? "Total" : "Count",
      onOpen: links?.toName,
    }),
    leftOut > 0 &&
      remark(`Left out: the ${counted(leftOut, "name")} with the least time. “zonestore stats” lists all.`),
  ];
}

function roleTag({ role }) {
  return role !== "work" && h("span.role", { title: ROLES[role] }, role);
}

function zoneDetail(row, axis, links) {
  if (row.total_ns === null) return remark(`${counted(row.count, "call")} in a log without times.`);
  /** @type {[string, number][]} */
  const percentiles = ["p50", "p90", "p99"].map((label) => [label, row[`${label}_ns`]]);
  const ladder = [["Min", row.min_ns], ...percentiles, ["Max", row.max_ns]];
  const summary = figures([["Count", count(row.count)], ...ladder.map(([label, ns]) => [label, duration(ns)])]);
  const { spread } = row;
  if (!spread) {
    return [
      summary,
      remark(
        "To keep this page small, only the names with the most time have charts. A report made with --name has them for any.",
      ),
    ];
  }
  const series = [{ label: "Zones", style: row.kind, counts: spread.counts }];
  return [
    summary,
    row.min_ns < row.max_ns && [
      h("h4", {}, "Histogram"),
      histogramChart(spread.edges_ns, series, { markers: percentiles }),
    ],
    spread.slots.length > 0 && [
      h(
        "h4",
        {},
        "Duration over time",
        legend([`dot.${row.kind}`, "Mean"], [`reach.${row.kind}`, "Up to the longest"]),
      ),
      overTimeChart(row.kind, spread, axis, links),
    ],
    spread.off_axis > 0 &&
      remark(`Not shown over time: ${counted(spread.off_axis, "zone")} outside the span of the program's work.`),
    h("h4", {}, "Longest"),
    longestView(row, links),
  ];
}

/** @typedef {{ frame: number | null, op: number | null, source_line: number | null, callers?: number[] }} Longest */

/** @param {Named & { spread: { longest: Longest[] } }} row */
function longestView({ name, kind, spread: { longest } }, links) {
  const columns = [
    numbers("Duration", "duration_ns", duration),
    numbers("Start", "offset_ns", offset),
    ...(longest.some((zone) => zone.frame !== null) ? [numbers("Frame", "frame", (frame) => frame ?? NO_VALUE)] : []),
    nameColumn("Context", "context"),
    nameColumn("Track", "track"),
  ];
  const launch = h("div.launch");
  const table = new Table("Longest zones", columns, longest, {
    sortedBy: "Duration",
    onChoose: longest.some((zone) => zone.callers?.length) ? (zone) => fill(launch, launchView(zone)) : null,
    onOpen: links && ((zone) => links.toZone({ ...zone, name, kind })),
  });
  return [table.element, launch];
}

/** @param {Longest} zone */
function launchView({ op, source_line, callers }) {
  if (!callers?.length) return remark("Its launcher is not known.");
  const line = (label, name) => [h("dt", {}, label), h("dd", {}, nameCell(name))];
  return h(
    "dl",
    { tabindex: 0, "aria-label": "Where it was launched" },
    op !== null && line("Operator", op),
    source_line !== null && line("Your code", source_line),
    callers.toReversed().map((name) => line("in", name)),
  );
}
