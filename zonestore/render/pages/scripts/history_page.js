// A history: a plot for each name that changed, and a table of all names with the plot of the chosen one.

import { follow } from "zonestore/address.js";
import { bottomAxis, chart, leftAxis, ticksAcross } from "zonestore/chart.js";
import { badge, h, remark, shape, showSection } from "zonestore/dom.js";
import { greatest } from "zonestore/lists.js";
import { fullName, nameCell, start } from "zonestore/page.js";
import { linearScale, linearTicks } from "zonestore/scales.js";
import { KIND_AND_NAME, numbers } from "zonestore/table.js";
import { count, counted, duration } from "zonestore/units.js";
import { NAME_KEYS, namesView } from "zonestore/zones.js";

const MOST_PLOTS = 60;
// One bad run must not flatten all others.
const TALLEST_IN_LEVELS = 2;

function plotOf(row, labels, height) {
  if (!row.times_ns) return remark("A log has no times.");
  const highestLevel = greatest(row.levels.flat().map(([, ns]) => ns));
  const ceiling = Math.max(Math.min(greatest(row.times_ns), TALLEST_IN_LEVELS * highestLevel), highestLevel, 1) * 1.05;
  return chart(`${fullName(row.name)} over the runs`, height, (plot) => {
    const x = linearScale([-0.5, labels.length - 0.5], [0, plot.width]);
    const y = linearScale([0, ceiling], [plot.height, 0]);
    leftAxis(plot, y, linearTicks(0, ceiling, 4));
    const ticks = linearTicks(0, labels.length - 1, ticksAcross(plot));
    bottomAxis(plot, x, ticks, (run) => labels[run]);
    for (const { run } of row.changes) {
      shape(plot.area, "line.marker", { x1: x(run - 0.5), x2: x(run - 0.5), y2: plot.height });
    }
    const marks = row.runs.map((run, at) => {
      shape(plot.area, `circle.dot.${row.kind}`, { cx: x(run), cy: y(row.times_ns[at]), r: 2.2 });
      const facts = () => [
        ["Self time", duration(row.times_ns[at])],
        ["Calls", count(row.counts[at])],
      ];
      return { x: x(run), describe: () => [labels[run], facts()] };
    });
    for (const [[first, from], [last, to]] of row.levels) {
      shape(plot.area, "line.level", { x1: x(first - 0.5), y1: y(from), x2: x(last + 0.5), y2: y(to) });
    }
    return marks;
  });
}

function changesOf(row) {
  return row.changes.map(({ text }) => remark(fullName(text)));
}

function changesView(rows, labels) {
  const card = (row) =>
    h("div", {}, h("div.named", {}, badge(row.kind), nameCell(row.name)), changesOf(row), plotOf(row, labels, 150));
  return [
    h("div.cards", {}, rows.slice(0, MOST_PLOTS).map(card)),
    rows.length > MOST_PLOTS && remark(`The table below has ${counted(rows.length - MOST_PLOTS, "more name")}.`),
  ];
}

start(({ rows, runs, left_out }) => {
  const labels = runs.map(fullName);
  const changed = rows.filter((row) => row.changes.length);
  for (const row of rows) row.last_ns = row.times_ns?.at(-1) ?? null;
  const columns = [
    KIND_AND_NAME,
    numbers("Last run", "last_ns", duration),
    { ...numbers("Largest change", "ratio"), cell: (row) => row.change },
  ];
  showSection("changes", changed.length > 0 && changesView(changed, labels));
  follow(NAME_KEYS, () =>
    showSection("names", [
      rows.length
        ? namesView("Names", columns, rows, (row) => [changesOf(row), plotOf(row, labels, 280)])
        : remark("There are no complete zones to show."),
      left_out > 0 &&
        remark(`Left out: the last ${counted(left_out, "name")}. “zonestore history --format csv” has all.`),
    ]),
  );
});
