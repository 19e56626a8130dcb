// A page with nothing but a histogram.

import { fill, remark } from "zonestore/dom.js";
import { histogramChart } from "zonestore/durations.js";
import { start } from "zonestore/page.js";

start(({ edges_ns, counts, linear, label, edge_labels }) => {
  const series = [{ label, style: "cpu", counts }];
  const view = counts.length
    ? histogramChart(edges_ns, series, { height: 360, linear, edgeLabels: edge_labels })
    : remark("There are no zones to show.");
  fill(document.getElementById("picture"), view);
});
