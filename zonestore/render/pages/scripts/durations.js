// Charts of the durations of one name: how they are spread, and how they change over time.

import { bars, bottomAxis, chart, leftAxis, logTicks, ticksAcross, timeScale, wholeTicks } from "./chart.js";
import { count, duration, offset, range } from "./units.js";

const LOWEST_BAR = 2;
const ROOM_FOR_A_MARKER = 26;

// Each of the `series` has a `label`, a `style` and `counts`, and they lie over each other. `markers` are pairs of
// a label and a duration.
export function histogramChart(edges, series, { height = 150, markers = [], linear = false } = {}) {
  return chart("Histogram of durations", height, (plot) => {
    const bins = d3.range(edges.length - 1);
    const step = plot.width / bins.length;
    const x = d3.scale
      .linear()
      .domain(edges)
      .range(edges.map((_, at) => at * step));
    const most = d3.max(series, ({ counts }) => d3.max(counts));
    const y = d3.scale.linear().domain([0, most]).range([plot.height, 0]);
    leftAxis(plot, y, wholeTicks(y, plot.height / 40), d3.format(most < 1e5 ? ",d" : "s"));
    const [low, high, ticks] = [edges[0], edges.at(-1), ticksAcross(plot) + 1];
    bottomAxis(plot, x, linear ? wholeTicks(d3.scale.linear().domain([low, high]), ticks) : logTicks(low, high, ticks));

    const gap = step > 4 ? 0.5 : 0;
    for (const { style, counts } of series) {
      const top = (bin) => Math.min(y(counts[bin]), plot.height - LOWEST_BAR);
      const boxes = bins
        .filter((bin) => counts[bin])
        .map((bin) => [bin * step + gap, (bin + 1) * step - gap, top(bin)]);
      bars(plot, `bars ${style}`, boxes);
    }
    let taken = Number.NEGATIVE_INFINITY;
    for (const [label, ns] of markers) {
      if (x(ns) - taken < ROOM_FOR_A_MARKER) continue;
      taken = x(ns);
      plot.area.append("line").attr({ class: "marker", x1: taken, x2: taken, y1: -3, y2: plot.height });
      plot.area.append("text").attr({ class: "marker", x: taken, y: -7 }).text(label);
    }
    return bins.map((bin) => ({
      x: (bin + 0.5) * step,
      describe: () => [
        range(edges[bin], edges[bin + 1]),
        series.map(({ label, counts }) => [label, count(counts[bin])]),
      ],
    }));
  });
}

// For each slot of time in which zones start, a dot at their mean and a line up to the longest.
export function overTimeChart(kind, { slots, started, mean_ns, max_ns }, axis) {
  return chart("Duration over time", 140, (plot) => {
    const x = timeScale(plot, axis);
    const [low, high] = [Math.max(d3.min(mean_ns), 1), Math.max(d3.max(max_ns), 1)];
    const logarithmic = high > 30 * low;
    const y = logarithmic ? d3.scale.log().domain([low / 1.5, high]) : d3.scale.linear().domain([0, high]);
    y.range([plot.height, 0]).clamp(true);
    leftAxis(plot, y, logarithmic ? logTicks(low / 1.5, high, 5) : wholeTicks(y, 3));
    bottomAxis(plot, x, wholeTicks(x, ticksAcross(plot)));
    const level = (ns) => y(logarithmic ? Math.max(ns, 1) : ns);
    return slots.map((slot, at) => {
      const since = axis.since_ns + slot * axis.step_ns;
      const middle = Math.min(x(since + axis.step_ns / 2), plot.width);
      const mean = level(mean_ns[at]);
      plot.area
        .append("line")
        .attr({ class: `reach ${kind}`, x1: middle, x2: middle, y1: mean, y2: level(max_ns[at]) });
      plot.area.append("circle").attr({ class: `dot ${kind}`, cx: middle, cy: mean, r: 2.2 });
      const facts = () => [
        ["Zones", count(started[at])],
        ["Mean", duration(mean_ns[at])],
        ["Longest", duration(max_ns[at])],
      ];
      return { x: middle, describe: () => [`${offset(since)} to ${offset(since + axis.step_ns)}`, facts()] };
    });
  });
}
