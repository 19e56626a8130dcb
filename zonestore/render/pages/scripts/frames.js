// Frame times, the slowest frames, and what took their time.

import { bars, bottomAxis, chart, leftAxis, ticksAcross } from "zonestore/chart.js";
import { figures, fill, h, legend, remark, shape } from "zonestore/dom.js";
import { linearScale, linearTicks } from "zonestore/scales.js";
import { KIND_AND_NAME, numbers, Table } from "zonestore/table.js";
import { change, count, counted, duration, NO_VALUE, offset } from "zonestore/units.js";

// One hitch, or the loading before the first frame, must not flatten all other frames.
const TALLEST_IN_MEDIANS = 6;
const SLOW_IN_MEDIANS = 1.25;

export function framesView(frames) {
  if (!frames) return null;
  const causes = h("div");
  const onChoose = (frame) => {
    const columns = [
      KIND_AND_NAME,
      numbers("Count", "count", count),
      numbers("Self", "self_ns", duration, (row) => row.kind),
      numbers("In the median frame", "usual_ns", duration),
      numbers("Change", "delta_ns", change),
    ];
    const table = new Table("What took the frame's time", columns, frame.causes, { sortedBy: "Self" });
    fill(causes, h("h4", {}, `The names with the most self time in frame ${frame.number}`), table.element);
  };
  const columns = [
    numbers("Frame", "number", String),
    numbers("Start", "offset_ns", offset),
    numbers("Duration", "duration_ns", duration),
    frames.recordings > 1 && numbers("Rank", "rank", (rank) => rank ?? NO_VALUE),
  ];
  const slowest = new Table("Slowest frames", columns.filter(Boolean), frames.slowest, {
    onChoose,
    sortedBy: "Duration",
  });
  const ceiling = Math.max(Math.min(frames.max_ns, Math.max(TALLEST_IN_MEDIANS * frames.p50_ns, frames.p90_ns)), 1);
  return [
    h(
      "div.toolbar",
      {},
      figures([
        ["Frames", count(frames.count)],
        ["Median", duration(frames.p50_ns)],
        ["p90", duration(frames.p90_ns)],
        ["p99", duration(frames.p99_ns)],
        ["Max", duration(frames.max_ns)],
      ]),
      legend(["plain", "Frame"], ["worse", `Over ${SLOW_IN_MEDIANS} times the median`]),
    ),
    frameChart(frames, ceiling, slowest),
    ceiling < frames.max_ns && remark(`Bars are cut at ${duration(ceiling)}.`),
    frames.off_axis > 0 &&
      remark(`Left out: ${counted(frames.off_axis, "frame")} almost wholly before or after the zones.`),
    frames.frames_a_bar > 1 && remark(`Each bar is the slowest of ${count(frames.frames_a_bar)} frames.`),
    frames.recordings > 1 &&
      remark(`Each frame is as long as in the slowest of ${count(frames.recordings)} recordings.`),
    frames.other_sets > 0 && remark("Only the main set of frames is shown. “zonestore info” lists the others."),
    h("div.aside", {}, h("div", {}, h("h4", {}, "Slowest frames"), slowest.element), causes),
  ];
}

function frameChart(frames, ceiling, table) {
  const { number, offset_ns, duration_ns } = frames.bars;
  const slow = new Map(frames.slowest.map((frame) => [frame.number, frame]));
  return chart("Frame times", 170, (plot) => {
    const all = [...number.keys()];
    const step = Math.min(plot.width / all.length, 120);
    const x = linearScale([-0.5, all.length - 0.5], [0, step * all.length]);
    const y = linearScale([0, ceiling], [plot.height, 0]);
    leftAxis(plot, y, linearTicks(0, ceiling, 4));
    bottomAxis(plot, x, linearTicks(0, all.length - 1, ticksAcross(plot)), (at) => String(number[at]));
    const box = (least) => (at) => {
      const half = Math.max(step > 4 ? step * 0.42 : step / 2, least);
      return [x(at) - half, x(at) + half, y(duration_ns[at])];
    };
    bars(plot, "plain", all.map(box(0)));
    bars(plot, "worse", all.filter((at) => duration_ns[at] > SLOW_IN_MEDIANS * frames.p50_ns).map(box(1)));
    shape(plot.area, "line.marker", { x2: plot.width, y1: y(frames.p50_ns), y2: y(frames.p50_ns) });
    return all.map((at) => ({
      x: x(at),
      describe: () => [
        `Frame ${number[at]}`,
        [
          ["Duration", duration(duration_ns[at])],
          ["Start", offset(offset_ns[at])],
        ],
      ],
      choose: () => slow.has(number[at]) && table.choose(slow.get(number[at])),
    }));
  });
}
