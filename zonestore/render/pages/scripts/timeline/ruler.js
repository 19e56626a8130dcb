// The axis of time. Once ticks lie close together, it shows one exact time and the steps from there.

import { linearTicks } from "zonestore/scales.js";
import { tick } from "zonestore/units.js";

/** @import { Viewport } from "./viewport.js" */

const PIXELS_A_TICK = 110;
export const RULER_HEIGHT = 26;

/** @param {Viewport} viewport */
export function ticksOf(viewport) {
  return linearTicks(viewport.since, viewport.until, viewport.width / PIXELS_A_TICK);
}

/** Nanoseconds as seconds with all their digits, as in `1.204 000 350 s`. @param {bigint} ns */
export function exactly(ns) {
  const digits = String(ns < 0n ? -ns : ns).padStart(10, "0");
  const fraction = digits.slice(-9).replace(/...(?!$)/g, "$&\u2009");
  return `${ns < 0n ? "-" : ""}${digits.slice(0, -9)}.${fraction} s`;
}

/** Draws the ticks, and returns the time that their labels count from. @param {CanvasRenderingContext2D} context @param {Viewport} viewport @param {string} ink */
export function drawRuler(context, viewport, ink) {
  const ticks = ticksOf(viewport);
  const round = 10 ** Math.ceil(Math.log10(viewport.span) + 1);
  const zero = Math.max(Math.floor(viewport.since / round) * round, 0);
  context.fillStyle = ink;
  for (const time of ticks) {
    const x = Math.floor(viewport.x(time));
    context.fillRect(x, RULER_HEIGHT - 8, 1, 8);
    context.fillText(`${zero ? "+" : ""}${tick(time - zero)}`, x + 4, RULER_HEIGHT - 10);
  }
  return zero;
}
