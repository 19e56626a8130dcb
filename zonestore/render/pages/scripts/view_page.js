// The page of `zonestore view`.

import { fill, h } from "zonestore/dom.js";
import { start } from "zonestore/page.js";
import { servedSource } from "zonestore/timeline/served.js";
import { Timeline } from "zonestore/timeline/timeline.js";

start(({ outlines }) => {
  const timeline = new Timeline(outlines.map(servedSource));
  fill(document.getElementById("viewer"), timeline.element);
  timeline.start(window);
  const warnings = document.getElementById("warnings");
  warnings?.prepend(h("button", { onclick: () => warnings.remove(), "aria-label": "Close the warnings" }, "×"));
});
