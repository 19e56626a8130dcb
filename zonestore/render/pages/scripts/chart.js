// The frame of a chart: its size, its axes, and a cursor that the mouse and the arrow keys move.

import { h, shape } from "zonestore/dom.js";
import { linearScale, linearTicks } from "zonestore/scales.js";
import { isTouch, leaveTooltip, showTooltip } from "zonestore/tooltip.js";
import { tick } from "zonestore/units.js";

const MARGIN = { top: 18, right: 24, bottom: 24, left: 56 };
const PIXELS_A_TICK = 90;
const TICK_LENGTH = 4;

// Calls `draw(plot)` whenever the width changes. It may return the marks that the cursor visits, from left to
// right, each with `x`, `describe()` for the tooltip, and perhaps `choose()` for a click and `open()` for two.
export function chart(label, height, draw, margin = MARGIN) {
  const element = h("div.chart", { role: "img", "aria-label": label });
  element.style.height = `${height}px`;
  const svg = shape(element, "svg");
  new ResizeObserver(() => {
    const size = {
      width: element.clientWidth - margin.left - margin.right,
      height: height - margin.top - margin.bottom,
    };
    if (size.width <= 0) return;
    svg.replaceChildren();
    const area = shape(svg, "g", { transform: `translate(${margin.left},${margin.top})` });
    const marks = draw({ area, ...size });
    if (marks?.length) addCursor(element, { area, ...size }, margin, marks);
  }).observe(element);
  return element;
}

function addCursor(element, plot, margin, marks) {
  const line = shape(plot.area, "line.cursor", { y2: plot.height, visibility: "hidden" });
  let at = -1;
  const point = (index, y) => {
    at = Math.max(0, Math.min(index, marks.length - 1));
    const box = element.getBoundingClientRect();
    for (const end of ["x1", "x2"]) line.setAttribute(end, marks[at].x);
    line.setAttribute("visibility", "visible");
    showTooltip(box.left + margin.left + marks[at].x, y ?? box.top + margin.top, ...marks[at].describe());
  };
  const nearest = (event) => {
    const x = event.clientX - element.getBoundingClientRect().left - margin.left;
    return marks.reduce((best, mark, index) => (Math.abs(mark.x - x) < Math.abs(marks[best].x - x) ? index : best), 0);
  };
  const leave = () => {
    line.setAttribute("visibility", "hidden");
    leaveTooltip();
  };
  const onkeydown = (event) => {
    const stride = event.shiftKey ? 10 : 1;
    const to = { ArrowLeft: at - stride, ArrowRight: at + stride, Home: 0, End: marks.length }[event.key];
    if (event.key === "Enter") (event.shiftKey ? marks[at]?.open : marks[at]?.choose)?.();
    if (event.key === "Escape") leave();
    if (to === undefined) return;
    event.preventDefault();
    point(to);
  };
  // As properties, these replace the handlers of the last drawing.
  if (!element.hasAttribute("tabindex")) element.tabIndex = 0;
  Object.assign(element, {
    onpointermove: (event) => point(nearest(event), event.clientY),
    onclick: (event) => {
      point(nearest(event), event.clientY);
      marks[at].choose?.();
    },
    ondblclick: (event) => marks[nearest(event)].open?.(),
    onpointerleave: () => isTouch() || leave(),
    onblur: leave,
    onkeydown,
  });
}

export function ticksAcross(plot) {
  return Math.floor(plot.width / PIXELS_A_TICK);
}

export function bottomAxis(plot, x, values, format = tick) {
  const axis = shape(plot.area, "g.axis.bottom", { transform: `translate(0,${plot.height})` });
  shape(axis, "line", { x1: x(Number.NEGATIVE_INFINITY), x2: x(Number.POSITIVE_INFINITY) });
  for (const value of values) {
    shape(axis, "line", { x1: x(value), x2: x(value), y2: TICK_LENGTH });
    shape(axis, "text", { x: x(value), y: TICK_LENGTH + 11 }, format(value));
  }
}

// Labels beside the plot, each with a grid line across it.
export function leftAxis(plot, y, values, format = tick) {
  const axis = shape(plot.area, "g.axis.left");
  for (const value of values) {
    shape(axis, "line", { x2: plot.width, y1: y(value), y2: y(value) });
    shape(axis, "text", { x: -6, y: y(value) + 3.5 }, format(value));
  }
}

export function timeScale(plot, axis) {
  return linearScale(timeSpan(axis), [0, plot.width]);
}

export function timeAxis(plot, axis) {
  bottomAxis(plot, timeScale(plot, axis), linearTicks(...timeSpan(axis), ticksAcross(plot)));
}

function timeSpan({ since_ns, until_ns }) {
  return [since_ns, Math.max(until_ns, since_ns + 1)];
}

// Bars as one path. Each is given by its left, its right and its top.
export function bars(plot, style, boxes) {
  const outline = boxes.map(([left, right, top]) => `M${left},${plot.height}V${top}H${right}V${plot.height}Z`);
  shape(plot.area, `path.bars.${style}`, { d: outline.join("") });
}
