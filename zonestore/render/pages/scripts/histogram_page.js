// A page with nothing but a histogram.

import { fill, remark } from "zonestore/dom.js";
import { histogramChart } from "zonestore/durations.js";
import { start } from "zonestore/page.js";

start(({ edges_ns, counts, linear }) => {
  const series = [{ label: "Zones", style: "cpu", counts }];
  const view = counts.length
    ? histogramChart(edges_ns, series, { height: 360, linear })
    : remark("There are no zones to show.");
  fill(document.getElementById("picture"), view);
});
