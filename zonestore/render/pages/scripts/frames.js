// Frame times, the slowest frames, and what took the time of the one that is chosen.

import { recall, remember } from "zonestore/address.js";
import { bars, bottomAxis, chart, leftAxis, ticksAcross } from "zonestore/chart.js";
import { figures, fill, h, legend, remark, shape } from "zonestore/dom.js";
import { linearScale, linearTicks } from "zonestore/scales.js";
import { KIND_AND_NAME, numbers, Table, TO_TIMELINE } from "zonestore/table.js";
import { threadsView } from "zonestore/threads.js";
import { change, count, counted, duration, NO_VALUE, offset } from "zonestore/units.js";

// One hitch, or the loading before the first frame, must not flatten all other frames.
const TALLEST_IN_MEDIANS = 6;
const SLOW_IN_MEDIANS = 1.25;

/** @param {import("./zone_index.js").ZoneIndex | null} zones Those of the chosen contexts. */
export function framesView(frames, zones, links) {
  if (!frames) return null;
  // A bar knows the frame of the chosen context, and the timeline only that of the slowest recording.
  const known = new Map(
    [...(zones?.frames ?? []), ...rowsOf(frames.bars), frames.median, ...frames.slowest].map((frame) => [
      frame.number,
      frame,
    ]),
  );
  const detail = h("div");
  const field = h("input", {
    type: "number",
    oninput: () => known.has(field.valueAsNumber) && choose(known.get(field.valueAsNumber)),
  });
  const show = (frame) => {
    if (field.valueAsNumber !== frame.number) field.value = frame.number;
    slowest.showChosen(frame);
    times.point(frame.number);
    fill(detail, frameDetail(frame, frames.median, zones, links));
  };
  const choose = (frame) => {
    remember({ frame: frame.number });
    show(frame);
  };
  const columns = [
    numbers("Frame", "number"),
    numbers("Start", "offset_ns", offset),
    numbers("Duration", "duration_ns", duration),
    ...(frames.recordings > 1 ? [numbers("Rank", "rank", (rank) => rank ?? NO_VALUE)] : []),
  ];
  const slowest = new Table("Slowest frames", columns, [], {
    onChoose: choose,
    onOpen: links?.toStretch,
    sortedBy: "Duration",
  });
  slowest.showRows(frames.slowest);
  const ceiling = Math.max(Math.min(frames.max_ns, Math.max(TALLEST_IN_MEDIANS * frames.p50_ns, frames.p90_ns)), 1);
  const times = frameChart(
    frames,
    ceiling,
    (number) => choose(known.get(number)),
    (number) => links?.toStretch(known.get(number)),
  );
  show(known.get(Number.parseInt(recall("frame") ?? "", 10)) ?? frames.slowest[0]);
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
    times.element,
    ceiling < frames.max_ns && remark(`Bars are cut at ${duration(ceiling)}.`),
    frames.off_axis > 0 &&
      remark(`Left out: ${counted(frames.off_axis, "frame")} almost wholly before or after the zones.`),
    frames.frames_a_bar > 1 && remark(`Each bar is the slowest of ${count(frames.frames_a_bar)} frames.`),
    frames.recordings > 1 &&
      remark(`Each frame is as long as in the slowest of ${count(frames.recordings)} recordings.`),
    frames.other_sets > 0 && remark("Only the main set of frames is shown. “zonestore info” lists the others."),
    h(
      "div.aside",
      {},
      h("div", {}, h("h4", {}, "Slowest frames"), slowest.element, h("label.frame", {}, "Any frame", field)),
      detail,
    ),
  ];
}

function rowsOf({ number, offset_ns, duration_ns }) {
  return number.map((own, at) => ({ number: own, offset_ns: offset_ns[at], duration_ns: duration_ns[at] }));
}

function frameDetail(frame, median, zones, links) {
  const columns = [
    KIND_AND_NAME,
    numbers("Count", "count", count),
    numbers("Self", "self_ns", duration, (row) => row.kind),
    numbers("In the median frame", "usual_ns", duration),
    numbers("Change", "delta_ns", change),
  ];
  const onOpen = links && ((row) => links.toName({ kind: row.kind, name: row.name, during: frame }));
  return [
    h(
      "h4.chosen-frame",
      {},
      `Frame ${frame.number}: ${duration(frame.duration_ns)} from ${offset(frame.offset_ns)}`,
      links && h("button", { onclick: () => links.toStretch(frame) }, TO_TIMELINE),
    ),
    zones && threadsView(frame, median, zones, links),
    frame.causes && [
      h("h4", {}, "The names with the most self time"),
      new Table("What took the frame's time", columns, frame.causes, { sortedBy: "Self", onOpen }).element,
    ],
  ];
}

// `point` marks the bar of a frame.
function frameChart(frames, ceiling, choose, open) {
  const { number, offset_ns, duration_ns } = frames.bars;
  let chosen = 0;
  let mark = () => {};
  const element = chart("Frame times", 170, (plot) => {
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
    const pointer = shape(plot.area, "path.pointer", { d: "M0,-2l-5,-8h10z" });
    mark = () => {
      const apart = (at) => Math.abs(number[at] - chosen);
      const nearest = all.reduce((best, at) => (apart(at) < apart(best) ? at : best));
      pointer.setAttribute("transform", `translate(${x(nearest)},0)`);
    };
    mark();
    return all.map((at) => ({
      x: x(at),
      describe: () => [
        `Frame ${number[at]}`,
        [
          ["Duration", duration(duration_ns[at])],
          ["Start", offset(offset_ns[at])],
        ],
      ],
      choose: () => choose(number[at]),
      open: () => open(number[at]),
    }));
  });
  const point = (frame) => {
    chosen = frame;
    mark();
  };
  return { element, point };
}
