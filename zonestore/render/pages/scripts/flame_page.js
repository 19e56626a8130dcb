// A page with nothing but a flame graph.

import { fill, remark } from "./dom.js";
import { flameView } from "./flame.js";
import { start } from "./page.js";

start(({ tree }) => {
  fill(
    document.getElementById("picture"),
    tree.parents.length ? flameView([tree]) : remark("There are no zones to show."),
  );
});
