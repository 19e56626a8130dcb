// The ranks of a job side by side.

import { bars, chart } from "zonestore/chart.js";
import { h, remark } from "zonestore/dom.js";
import { fullName } from "zonestore/page.js";
import { KIND_AND_NAME, numbers, Table, texts } from "zonestore/table.js";
import { counted, duration, NO_VALUE } from "zonestore/units.js";

const MOST_COLUMNS = 8;
const BARS_HEIGHT = 24;
const BARS_MARGIN = { top: 1, right: 1, bottom: 1, left: 1 };

// A context is shown among its peers: the names of its kind, with its own rank marked.
export function ranksView(ranks, scope, links) {
  const rows = ranks?.rows.filter((row) => !scope.kind || row.kind === scope.kind);
  if (!rows?.length) return null;
  const title = (rank) => (ranks.numbered ? `Rank ${rank}` : fullName(rank));
  const titles = ranks.ranks.map(title);
  const own = ranks.ranks.indexOf(ranks.numbered ? scope.rank : scope.context);
  const columns =
    titles.length <= MOST_COLUMNS
      ? titles.map((heading, at) => rankColumn(heading, at, at === own))
      : [
          ...["Least", "Median", "Most"].map(timeColumn),
          texts("Most in", (row) => (row.most_ns > row.median_ns ? title(row.most_in) : NO_VALUE)),
          {
            title: `${titles[0]} to ${titles.at(-1)}`,
            style: "strips",
            numeric: true,
            value: (row) => row.most_ns - row.median_ns,
            cell: (row) => rankBars(row, titles, own),
          },
        ];
  const table = new Table("Ranks", [KIND_AND_NAME, ...columns], rows, { onOpen: links?.toName }).element;
  table.classList.add("ranks");
  return [
    verdictView(ranks, links),
    h("div.toolbar", {}, h("span.status", {}, "Self time in each rank, for the names that have the most in all")),
    table,
    ranks.left_out > 0 && remark(`The bars leave out the last ${counted(ranks.left_out, "rank")}.`),
  ];
}

// The words are those of `zonestore stragglers`.
function verdictView({ findings, doubts }, links) {
  const columns = [KIND_AND_NAME, ...["Self", "Others", "Excess"].map(timeColumn)];
  return h(
    "div.findings",
    {},
    findings.map(({ sentences: [verdict, ...more], zones }) => [
      h(
        "p",
        {},
        h("b", {}, verdict),
        more.map((sentence) => ` ${sentence}`),
      ),
      zones.length > 0 && new Table("Zones that take longer", columns, zones, { onOpen: links?.toName }).element,
    ]),
    doubts.map((doubt) => remark(`Note: ${doubt}.`)),
  );
}

function timeColumn(label) {
  return numbers(label, `${label.toLowerCase()}_ns`, duration);
}

function rankColumn(title, at, marked) {
  const cell = (row) => {
    const bar = h(`span.bar.${row.kind}`, {}, h(marked ? "b" : "span", {}, duration(row.self_ns[at])));
    bar.style.setProperty("--share", row.self_ns[at] / (row.most_ns || 1));
    return bar;
  };
  return { title, style: "number", numeric: true, value: (row) => row.self_ns[at], cell };
}

function rankBars(row, titles, own) {
  const draw = (plot) => {
    const step = plot.width / titles.length;
    const gap = step > 4 ? 1 : 0;
    const boxes = row.self_ns.map((ns, at) => [
      at * step,
      at * step + Math.max(step - gap, 1),
      plot.height * (1 - ns / (row.most_ns || 1)),
    ]);
    bars(plot, own < 0 ? row.kind : "plain", boxes);
    if (own >= 0) bars(plot, row.kind, [boxes[own]]);
    return titles.map((title, at) => ({
      x: (at + 0.5) * step,
      describe: () => [title, [["Self", duration(row.self_ns[at])]]],
    }));
  };
  return chart("Self time by rank", BARS_HEIGHT, draw, BARS_MARGIN);
}
