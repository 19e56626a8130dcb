// The frame of a chart: its size, its axes, and a cursor that the mouse and the arrow keys move.

import { h } from "./dom.js";
import { hideTooltip, showTooltip } from "./tooltip.js";
import { tick } from "./units.js";

const MARGIN = { top: 18, right: 24, bottom: 24, left: 56 };
const PIXELS_A_TICK = 90;

// Calls `draw(plot)` whenever the width changes. It may return the marks that the cursor visits, from left to
// right, each with `x`, `describe()` for the tooltip, and perhaps `choose()`.
export function chart(label, height, draw, margin = MARGIN) {
  const element = h("div.chart", { role: "img", "aria-label": label });
  element.style.height = `${height}px`;
  const svg = d3.select(element).append("svg");
  new ResizeObserver(() => {
    const size = {
      width: element.clientWidth - margin.left - margin.right,
      height: height - margin.top - margin.bottom,
    };
    if (size.width <= 0) return;
    svg.selectAll("*").remove();
    const area = svg.append("g").attr("transform", `translate(${margin.left},${margin.top})`);
    const marks = draw({ area, ...size });
    if (marks?.length) addCursor(element, { area, ...size }, margin, marks);
  }).observe(element);
  return element;
}

function addCursor(element, plot, margin, marks) {
  const line = plot.area.append("line").attr({ class: "cursor", y2: plot.height, visibility: "hidden" });
  let at = -1;
  const point = (index, y) => {
    at = Math.max(0, Math.min(index, marks.length - 1));
    const box = element.getBoundingClientRect();
    line.attr({ x1: marks[at].x, x2: marks[at].x, visibility: "visible" });
    showTooltip(box.left + margin.left + marks[at].x, y ?? box.top + margin.top, ...marks[at].describe());
  };
  const nearest = (event) => {
    const x = event.clientX - element.getBoundingClientRect().left - margin.left;
    return marks.reduce((best, mark, index) => (Math.abs(mark.x - x) < Math.abs(marks[best].x - x) ? index : best), 0);
  };
  const leave = () => {
    line.attr("visibility", "hidden");
    hideTooltip();
  };
  const onkeydown = (event) => {
    const stride = event.shiftKey ? 10 : 1;
    const to = { ArrowLeft: at - stride, ArrowRight: at + stride, Home: 0, End: marks.length }[event.key];
    if (event.key === "Enter") marks[at]?.choose?.();
    if (event.key === "Escape") leave();
    if (to === undefined) return;
    event.preventDefault();
    point(to);
  };
  // As properties, these replace the handlers of the last drawing.
  if (!element.hasAttribute("tabindex")) element.tabIndex = 0;
  Object.assign(element, {
    onpointermove: (event) => point(nearest(event), event.clientY),
    onclick: (event) => marks[nearest(event)].choose?.(),
    onpointerleave: leave,
    onblur: leave,
    onkeydown,
  });
}

export function wholeTicks(scale, wanted) {
  return scale.ticks(Math.max(wanted, 2)).filter(Number.isInteger);
}

export function ticksAcross(plot) {
  return Math.floor(plot.width / PIXELS_A_TICK);
}

// At most `most` round values between two durations that may be orders of magnitude apart.
export function logTicks(low, high, most) {
  if (high < low * 8) return wholeTicks(d3.scale.linear().domain([low, high]), most - 1);
  const powers = d3.range(19).map((exponent) => 10 ** exponent);
  const within = (values) => values.filter((value) => value >= low && value <= high);
  const fine = within(powers.flatMap((power) => [power, 2 * power, 5 * power]));
  const coarse = within(powers);
  return fine.length <= most ? fine : coarse.filter((_, at) => at % Math.ceil(coarse.length / most) === 0);
}

export function bottomAxis(plot, scale, values, format = tick) {
  const axis = d3.svg.axis().scale(scale).tickValues(values).tickFormat(format).tickSize(4, 0);
  plot.area
    .append("g")
    .attr({ class: "axis", transform: `translate(0,${plot.height})` })
    .call(axis);
}

export function leftAxis(plot, scale, values, format = tick) {
  const axis = d3.svg.axis().scale(scale).orient("left").tickValues(values).tickFormat(format);
  plot.area.append("g").attr("class", "axis grid").call(axis.tickSize(-plot.width, 0).tickPadding(6));
}

export function timeScale(plot, axis) {
  return d3.scale
    .linear()
    .domain([axis.since_ns, Math.max(axis.until_ns, axis.since_ns + 1)])
    .range([0, plot.width]);
}

// Bars as one path. Each is given by its left, its right and its top.
export function bars(plot, style, boxes) {
  const outline = boxes.map(([left, right, top]) => `M${left},${plot.height}V${top}H${right}V${plot.height}Z`);
  plot.area.append("path").attr({ class: style, d: outline.join("") || null });
}
