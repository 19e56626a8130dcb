// The table of names, and beside it all about the one that is chosen.

import { badge, figures, fill, h, legend, remark, searchBox } from "zonestore/dom.js";
import { histogramChart, overTimeChart } from "zonestore/durations.js";
import { sum } from "zonestore/lists.js";
import { matcher, nameHeading } from "zonestore/page.js";
import { KIND_AND_NAME, nameColumn, numbers, Table } from "zonestore/table.js";
import { count, counted, duration, NO_VALUE, offset } from "zonestore/units.js";

const ROLES = {
  annotation: "A range around GPU work, whose time it repeats",
  wait: "Waits for other work",
  profiler: "The profiler's own zone",
};

// A table with a search box above it, beside what `describe` makes of the chosen row. `state` holds the search and
// the choice, so that they outlast the view.
export function namesView(label, columns, rows, describe, { state = {}, sortedBy = null, controls = null } = {}) {
  const detail = h("div.detail", { role: "region", "aria-label": "The chosen name" });
  const status = h("span.status", { role: "status" });
  const onChoose = (row) => {
    state.chosen = row;
    fill(detail, h("div.named", {}, badge(row.kind), nameHeading(row.name)), describe(row));
  };
  const table = new Table(label, columns, [], { onChoose, sortedBy });
  const search = (text) => {
    state.search = text;
    const matches = matcher(text);
    const found = rows.filter((row) => matches(row.name));
    const same = found.find((row) => ["name", "kind", "role"].every((key) => row[key] === state.chosen?.[key]));
    fill(detail);
    table.setRows(found, same);
    fill(status, found.length < rows.length && `${count(found.length)} of `, counted(rows.length, "name"));
  };
  search(state.search ?? "");
  const toolbar = h("div.toolbar", {}, searchBox("Search names", search, state.search), status, controls);
  return h("div.split", {}, h("div.master", {}, toolbar, table.element), detail);
}

export function zonesView(groups, axis, state) {
  const rows = groups.flatMap((group) => group.rows);
  if (!rows.length) return remark("There are no complete zones to show.");
  // A name with a single zone would make an empty first view.
  state.chosen ??= rows
    .filter((row) => row.count > 2 && row.role === "work")
    .sort((a, b) => b.total_ns - a.total_ns)[0];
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
    namesView("Zones", columns, rows, (row) => zoneDetail(row, axis), { state, sortedBy: timed ? "Total" : "Count" }),
    leftOut > 0 &&
      remark(`Left out: the ${counted(leftOut, "name")} with the least time. “zonestore stats” lists all.`),
  ];
}

function roleTag({ role }) {
  return role !== "work" && h("span.role", { title: ROLES[role] }, role);
}

function zoneDetail(row, axis) {
  if (row.total_ns === null) return remark(`${counted(row.count, "call")} in a log without times.`);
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
      overTimeChart(row.kind, spread, axis),
    ],
    spread.off_axis > 0 &&
      remark(`Not shown over time: ${counted(spread.off_axis, "zone")} outside the span of the program's work.`),
    h("h4", {}, "Longest"),
    longestTable(spread.longest),
  ];
}

function longestTable(zones) {
  const known = (key) => zones.some((zone) => zone[key] !== null);
  const columns = [
    numbers("Duration", "duration_ns", duration),
    numbers("Start", "offset_ns", offset),
    known("frame") && numbers("Frame", "frame", (frame) => frame ?? NO_VALUE),
    nameColumn("Context", "context"),
    nameColumn("Track", "track"),
    known("launcher") && nameColumn("Launcher", "launcher"),
  ];
  return new Table("Longest zones", columns.filter(Boolean), zones, { sortedBy: "Duration" }).element;
}
