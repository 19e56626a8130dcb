// The ranks of a job side by side.

import { h, remark } from "./dom.js";
import { KIND_AND_NAME, Table } from "./table.js";
import { counted, duration } from "./units.js";

// A context is shown among its peers: the names of its kind, with its own rank marked.
export function ranksView(ranks, scope) {
  const rows = ranks?.rows.filter((row) => !scope.kind || row.kind === scope.kind);
  if (!rows?.length) return null;
  const columns = ranks.numbers.map((rank, at) => ({
    title: `Rank ${rank}`,
    style: "number",
    numeric: true,
    value: (row) => row.self_ns[at],
    cell: (row) => {
      const cell = h(`span.bar.${row.kind}`, {}, h(rank === scope.rank ? "b" : "span", {}, duration(row.self_ns[at])));
      cell.style.setProperty("--share", row.self_ns[at] / (d3.max(row.self_ns) || 1));
      return cell;
    },
  }));
  const table = new Table("Ranks", [KIND_AND_NAME, ...columns], rows).element;
  table.classList.add("ranks");
  return [
    h("div.toolbar", {}, h("span.status", {}, "Self time in each rank, for the names that have the most in all")),
    table,
    ranks.left_out > 0 &&
      remark(`Left out: the last ${counted(ranks.left_out, "rank")}. “zonestore stats --by rank” has all.`),
  ];
}
