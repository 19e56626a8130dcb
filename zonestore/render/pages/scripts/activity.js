// How busy each track is over time.

import { chart, timeAxis, timeScale } from "zonestore/chart.js";
import { badge, h, legend, remark, shape } from "zonestore/dom.js";
import { sum } from "zonestore/lists.js";
import { nameCell, shortName } from "zonestore/page.js";
import { counted, duration, offset } from "zonestore/units.js";

const STRIP_HEIGHT = 22;
const STRIP_MARGIN = { top: 2, right: 24, bottom: 2, left: 8 };

// `contexts` have a `name`, a `kind`, `tracks`, and how many more were `left_out`.
export function activityView(contexts, axis, links) {
  if (!contexts.length) return null;
  const rows = contexts.map((context) => [
    context.tracks.length > 0 && h("div.context.named", {}, badge(context.kind), nameCell(context.name)),
    context.tracks.map((track) => [
      nameCell(track.name),
      h("span.number", {}, duration(track.working_ns)),
      strip(context, track, axis, links),
    ]),
  ]);
  const ruler = chart("Time", 22, (plot) => timeAxis(plot, axis), { ...STRIP_MARGIN, top: 1, bottom: 21 });
  const tracks = h("div.tracks", {}, rows);
  oneTabStop([...tracks.querySelectorAll(".chart")]);
  tracks.append(h("div.ruler", {}, h("span", {}, "Track"), h("span.number", {}, "Work"), ruler));
  const leftOut = sum(contexts, (context) => context.left_out);
  return [
    h(
      "div.toolbar",
      {},
      h("span.status", {}, `The share of each ${duration(axis.step_ns)} that a thread or stream spends in zones`),
      legend(["cpu", "CPU work"], ["gpu", "GPU work"], ["plain", "Waiting"]),
    ),
    tracks,
    leftOut > 0 && remark(`Left out: ${counted(leftOut, "track")} of the contexts that have the most.`),
  ];
}

// Tab passes hundreds of strips at once, and Up and Down move among them.
function oneTabStop(strips) {
  strips.forEach((element, at) => {
    element.tabIndex = at ? -1 : 0;
    element.addEventListener("keydown", (event) => {
      const next = strips[{ ArrowUp: at - 1, ArrowDown: at + 1 }[event.key]];
      if (!next) return;
      event.preventDefault();
      next.focus();
    });
  });
}

function strip(context, { name, working, waiting }, axis, links) {
  const draw = (plot) => {
    const x = timeScale(plot, axis);
    const since = (slot) => Math.min(axis.since_ns + slot * axis.step_ns, axis.until_ns);
    const top = (share) => plot.height - (share && Math.max((share / 100) * plot.height, 1.5));
    // One outline, since separate bars would show seams.
    const steps = (style, shares) => {
      const outline = shares.map((share, slot) => `V${top(share)}H${x(since(slot + 1))}`);
      shape(plot.area, `path.bars.${style}`, { d: `M0,${plot.height}${outline.join("")}V${plot.height}Z` });
    };
    shape(plot.area, "rect.strip", { width: plot.width, height: plot.height });
    const withWaits = waiting?.map((share, slot) => Math.min(working[slot] + share, 100));
    if (withWaits) steps("plain", withWaits);
    steps(context.kind, working);
    return working.map((share, slot) => ({
      x: x((since(slot) + since(slot + 1)) / 2),
      describe: () => [
        shortName(name),
        [["From", offset(since(slot))], ["Work", `${share}%`], waiting && ["Waiting", `${waiting[slot]}%`]],
      ],
      open: () => links?.toContext(context.name, { offset_ns: since(slot), duration_ns: axis.step_ns }),
    }));
  };
  return chart(`Activity of ${shortName(name)}`, STRIP_HEIGHT, draw, STRIP_MARGIN);
}
