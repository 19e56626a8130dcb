// A page with nothing but a flame graph.

import { fill, remark } from "zonestore/dom.js";
import { flameView } from "zonestore/flame.js";
import { start } from "zonestore/page.js";

start(({ trees }) => {
  fill(document.getElementById("picture"), trees.length ? flameView(trees) : remark("There are no zones to show."));
});
