// Charts of the durations of one name: how they are spread, and how they change over time.

import { bars, bottomAxis, chart, leftAxis, ticksAcross, timeAxis, timeScale } from "zonestore/chart.js";
import { shape } from "zonestore/dom.js";
import { greatest, least } from "zonestore/lists.js";
import { linearScale, linearTicks, logScale, logTicks } from "zonestore/scales.js";
import { count, duration, offset, range, shortCount } from "zonestore/units.js";

const LOWEST_BAR = 2;
const ROOM_FOR_A_MARKER = 26;

/**
 * @param {number[]} edges
 * @param {{ label: string, style: string, counts: number[] }[]} series They lie over each other.
 * @param {object} [options]
 * @param {number} [options.height]
 * @param {[string, number][]} [options.markers] A label and a duration each.
 * @param {boolean} [options.linear]
 * @param {string[]} [options.edgeLabels] For edges that are no durations.
 */
export function histogramChart(edges, series, { height = 150, markers = [], linear = false, edgeLabels } = {}) {
  return chart("Histogram of durations", height, (plot) => {
    const bins = [...edges.slice(1).keys()];
    const step = plot.width / bins.length;
    const places = edges.map((_, at) => at * step);
    const x = linearScale(edges, places);
    const most = greatest(series.flatMap(({ counts }) => counts));
    const y = linearScale([0, most], [plot.height, 0]);
    leftAxis(plot, y, linearTicks(0, most, plot.height / 40), most < 1e5 ? count : shortCount);
    const [low, high, ticks] = [edges[0], edges.at(-1), ticksAcross(plot) + 1];
    const labelled = edges.filter((_, at) => at % Math.ceil(edges.length / ticks) === 0);
    if (edgeLabels) bottomAxis(plot, x, labelled, (edge) => edgeLabels[edges.indexOf(edge)]);
    else bottomAxis(plot, x, (linear ? linearTicks : logTicks)(low, high, ticks));

    const gap = step > 4 ? 0.5 : 0;
    for (const { style, counts } of series) {
      const top = (bin) => Math.min(y(counts[bin]), plot.height - LOWEST_BAR);
      const boxes = bins
        .filter((bin) => counts[bin])
        .map((bin) => [bin * step + gap, (bin + 1) * step - gap, top(bin)]);
      bars(plot, style, boxes);
    }
    let taken = Number.NEGATIVE_INFINITY;
    for (const [label, ns] of markers) {
      if (x(ns) - taken < ROOM_FOR_A_MARKER) continue;
      taken = x(ns);
      shape(plot.area, "line.marker", { x1: taken, x2: taken, y1: -3, y2: plot.height });
      shape(plot.area, "text.marker", { x: taken, y: -7 }, label);
    }
    return bins.map((bin) => ({
      x: (bin + 0.5) * step,
      describe: () => [
        edgeLabels?.slice(bin, bin + 2).join(" to ") ?? range(edges[bin], edges[bin + 1]),
        series.map(({ label, counts }) => [label, count(counts[bin])]),
      ],
    }));
  });
}

// For each slot of time in which zones start, a dot at their mean and a line up to the longest.
export function overTimeChart(kind, { slots, started, mean_ns, max_ns }, axis, links) {
  return chart("Duration over time", 140, (plot) => {
    const x = timeScale(plot, axis);
    const [low, high] = [Math.max(least(mean_ns), 1), Math.max(greatest(max_ns), 1)];
    const logarithmic = high > 30 * low;
    const pixels = [plot.height, 0];
    const y = logarithmic ? logScale([low / 1.5, high], pixels) : linearScale([0, high], pixels);
    leftAxis(plot, y, logarithmic ? logTicks(low / 1.5, high, 5) : linearTicks(0, high, 3));
    timeAxis(plot, axis);
    const level = (ns) => y(logarithmic ? Math.max(ns, 1) : ns);
    return slots.map((slot, at) => {
      const since = axis.since_ns + slot * axis.step_ns;
      const middle = x(since + axis.step_ns / 2);
      const mean = level(mean_ns[at]);
      shape(plot.area, `line.reach.${kind}`, { x1: middle, x2: middle, y1: mean, y2: level(max_ns[at]) });
      shape(plot.area, `circle.dot.${kind}`, { cx: middle, cy: mean, r: 2.2 });
      const facts = () => [
        ["Zones", count(started[at])],
        ["Mean", duration(mean_ns[at])],
        ["Longest", duration(max_ns[at])],
      ];
      return {
        x: middle,
        describe: () => [`${offset(since)} to ${offset(since + axis.step_ns)}`, facts()],
        open: () => links?.toStretch({ offset_ns: since, duration_ns: axis.step_ns }),
      };
    });
  });
}
