// A comparison: the verdicts, both histograms of the chosen name, and a differential flame graph.

import { follow, recall } from "zonestore/address.js";
import { checkbox, figures, fill, h, legend, remark, required, showSection } from "zonestore/dom.js";
import { histogramChart } from "zonestore/durations.js";
import { flameView } from "zonestore/flame.js";
import { fullName, start } from "zonestore/page.js";
import { KIND_AND_NAME, numbers, texts } from "zonestore/table.js";
import { change, count, counted, duration, NO_VALUE } from "zonestore/units.js";
import { NAME_KEYS, namesView } from "zonestore/zones.js";

const VERDICT_STYLES = {
  slower: "worse",
  more_calls: "worse",
  new: "worse",
  faster: "better",
  fewer_calls: "better",
  gone: "better",
  renamed: "plain",
  shifted: "worse",
  unsure: "worse",
  other_inputs: "plain",
  same: "plain",
};

function verdictBadge({ verdict, regressed }) {
  const title = regressed ? "A regression, which fails the gate" : null;
  return h(`span.badge.verdict.${VERDICT_STYLES[verdict]}`, { title }, regressed && "! ", verdict);
}

function timeOn(side, figure) {
  return (row) => (row[`${side}_count`] ? duration(row[`${side}_${figure}`]) : NO_VALUE);
}

function verdictDetail(row, byName) {
  const both = (text) => `${text("base")} → ${text("candidate")}`;
  const particulars = [
    ["Was", row.base_name !== null && fullName(row.base_name)],
    ["Only on", row.ranks],
    ["Like for like", row.like_for_like],
  ];
  const summary = figures([
    ["Verdict", verdictBadge(row)],
    ["Role", row.role],
    ...particulars.filter(([, value]) => value),
    ["Calls", both((side) => count(row[`${side}_count`]))],
    ["Self", both((side) => timeOn(side, "self_ns")(row))],
    ["Total", both((side) => timeOn(side, "total_ns")(row))],
  ]);
  if (!byName) return summary;
  if (!row.histograms) {
    const why = "To keep this page small, only the first names have histograms. --name makes a page for any.";
    return [summary, remark(row.delta_ns === null ? "A log has no times, so calls are compared." : why)];
  }
  const series = [
    { label: "Base", style: "base", counts: row.histograms.base },
    { label: "Candidate", style: "candidate", counts: row.histograms.candidate },
  ];
  return [
    summary,
    h("h4", {}, "Durations", legend(...series.map(({ style, label }) => [style, label]))),
    histogramChart(row.histograms.edges_ns, series, { height: 280 }),
  ];
}

function verdictsView(rows, { leftOut, byName }, state, redraw, onChoose) {
  if (!rows.length) return remark("There are no complete zones to show.");
  const times = [
    { ...numbers("Base self", "base_self_ns"), cell: timeOn("base", "self_ns") },
    { ...numbers("Candidate", "candidate_self_ns"), cell: timeOn("candidate", "self_ns") },
    numbers("Delta", "delta_ns", change, (row) => VERDICT_STYLES[row.verdict]),
  ];
  const calls = [numbers("Base calls", "base_count", count), numbers("Candidate", "candidate_count", count)];
  const columns = [
    texts("Verdict", (row) => row.verdict, verdictBadge),
    KIND_AND_NAME,
    ...(rows.some((row) => row.delta_ns !== null) ? times : calls),
    { ...numbers("Change", "ratio"), cell: (row) => row.change },
  ];
  const controls = checkbox("Only what changed", state.onlyChanged, (checked) => {
    state.onlyChanged = checked;
    redraw();
    required("#verdicts .check input").focus();
  });
  const shown = rows.filter((row) => !state.onlyChanged || !["same", "other_inputs"].includes(row.verdict));
  const describe = (row) => {
    onChoose(row);
    return verdictDetail(row, byName);
  };
  return [
    namesView("Verdicts", columns, shown, describe, { state, controls }),
    leftOut > 0 && remark(`Left out: the last ${counted(leftOut, "name")}. “zonestore compare --format csv” has all.`),
  ];
}

start(({ rows, trees, left_out: leftOut, by_name: byName }) => {
  const states = { verdicts: {}, flame: {} };
  const selector = required("#kind", HTMLSelectElement);
  const present = [...new Set(rows.map((row) => row.kind))].sort();
  const kinds = present.length > 1 ? present : [];
  const isShown = (kind) => !selector.value || kind === selector.value;
  const showFlame = (chosen = null) => {
    const own = trees.filter((tree) => isShown(tree.of_kind));
    showSection("flame", own.length > 0 && flameView(own, states.flame, byName ? chosen : null));
  };
  const show = () => {
    selector.value = kinds.find((kind) => kind === recall("kind")) ?? "";
    let chosen = null;
    const own = rows.filter((row) => isShown(row.kind));
    const onChoose = (row) => {
      chosen = row;
      showFlame(row);
    };
    showSection("verdicts", verdictsView(own, { leftOut, byName }, states.verdicts, show, onChoose));
    if (!chosen) showFlame();
  };
  fill(
    selector,
    h("option", { value: "" }, "All"),
    kinds.map((kind) => h("option", { value: kind }, kind.toUpperCase())),
  );
  const choose = follow(["kind", ...NAME_KEYS], show);
  selector.addEventListener("change", () => choose({ kind: selector.value }));
});
