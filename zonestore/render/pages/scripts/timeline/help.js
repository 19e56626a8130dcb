// What a timeline explains: its keys, and the row under the pointer.

import { h } from "zonestore/dom.js";
import { exactly } from "zonestore/timeline/ruler.js";
import { amount, count, duration } from "zonestore/units.js";

/** @import { Hit } from "./pane.js" */
/** @import { Source } from "./types.d.ts" */

const KEYS = [
  ["W, S", "Zoom in and out at the pointer. So do Ctrl with the wheel, and a pinch"],
  ["A, D", "Move left and right. So do a drag, and Shift with the wheel"],
  ["Wheel", "Scroll the rows. Over the ruler, zoom"],
  ["Click", "Choose a zone or a frame. On a row's title, fold it"],
  ["Shift and drag", "Choose a range. So does a drag along the ruler"],
  ["C", "In zonestore view: show or hide the critical path of the chosen frame or range"],
  ["F", "Fit what is chosen"],
  ["0", "Show all"],
  ["/", "Search. Enter goes to the next match, and Shift with Enter to the one before"],
  ["N, Shift N", "The same, from outside the search box"],
  ["Escape", "Choose nothing"],
  ["?", "Show this list"],
];
// A ratio beyond this stands for a name that only one run has.
const ONE_SIDED = 1e8;

export function keysDialog() {
  const keys = h(
    "dl.pairs",
    {},
    KEYS.map(([key, effect]) => [h("dt", {}, key), h("dd", {}, effect)]),
  );
  const close = h("button", { onclick: () => dialog.close() }, "Close");
  const dialog = /** @type {HTMLDialogElement} */ (
    h("dialog", { "aria-label": "Keys" }, h("h3", {}, "Keys"), keys, close)
  );
  return dialog;
}

// A mark's text must be asked for, and the pointer moves many times over the same.
/** @type {{ tile: Hit["tile"], at: number, row: ReturnType<Source["describe"]> } | undefined} */
let lastMark;

/** @param {Source} source @param {Hit} hit @returns {Promise<[string, unknown[]]>} */
export async function tooltipOf(source, { band, tile, at }) {
  const { name, ratio } = tile.labels[tile.label[at]];
  const start = ["Start", exactly(BigInt(tile.start[at]))];
  if (tile.values) {
    const [lowest, highest, last] = tile.values.map((values) =>
      amount(values[at], source.outline.strips.unit[band.strip] ?? ""),
    );
    return [last, [start, lowest !== highest && ["Just before", `${lowest} to ${highest}`]]];
  }
  const others = tile.count[at] > 1 && ["Beside it", `${count(tile.count[at] - 1)} more; zoom in to see them`];
  if (band.layer === "marks") {
    if (lastMark?.tile !== tile || lastMark.at !== at)
      lastMark = { tile, at, row: source.pick(band.strip, tile, at).then((ref) => source.describe(ref)) };
    return [(await lastMark.row).name, [start, others]];
  }
  const length = band.layer !== "samples" && [
    "Duration",
    tile.duration[at] < 0 ? "incomplete" : duration(tile.duration[at]),
  ];
  return [
    band.layer === "frames" ? `Frame ${name}` : name,
    [length, start, ratio !== undefined && changeOf(ratio), others],
  ];
}

/** @param {number} ratio */
function changeOf(ratio) {
  if (ratio === 0 || ratio > ONE_SIDED)
    return ["Change", ratio ? "The base lacks this name" : "Only the base has this name"];
  return ["Change", `${ratio < 1 ? "" : "+"}${((ratio - 1) * 100).toFixed(1)}% in this name's mean`];
}
