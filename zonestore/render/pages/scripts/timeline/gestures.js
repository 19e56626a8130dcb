// Wheel, drag, pinch and keys.

/** @import { Viewport } from "./viewport.js" */
/**
 * @typedef {object} Handlers
 * @property {(x: number, y: number) => void} click
 * @property {(x: number, y: number, event: PointerEvent) => void} hover
 * @property {(from: number, to: number, isDone: boolean) => void} mark A range was dragged.
 * @property {((pixels: number) => void) | null} scroll Null where a plain drag marks a range, and the wheel zooms.
 */

const DRAG_PIXELS = 4;
const PIXELS_A_LINE = 16;
// For each second that a key is held: the factor of the zoom, and the widths of the pan.
const [ZOOM_SPEED, PAN_SPEED] = [24, 1.2];
const FIRST_STEP_MS = 90;
/** @type {Record<string, [number, number]>} */
const MOVES = { KeyW: [-1, 0], KeyS: [1, 0], KeyA: [0, -1], KeyD: [0, 1] };

/** @param {HTMLElement} surface @param {Viewport} viewport @param {Handlers} on */
export function followPointers(surface, viewport, on) {
  /** @type {Map<number, { x: number, y: number }>} */
  const pointers = new Map();
  let gesture = { x: 0, y: 0, isDrag: false, marks: false };
  const placeOf = (/** @type {MouseEvent} */ event) => {
    const { left, top } = surface.getBoundingClientRect();
    return { x: event.clientX - left, y: event.clientY - top };
  };
  surface.addEventListener("pointerdown", (event) => {
    if (event.button) return;
    surface.setPointerCapture(event.pointerId);
    pointers.set(event.pointerId, placeOf(event));
    gesture = {
      ...placeOf(event),
      isDrag: pointers.size > 1,
      marks: pointers.size === 1 && (event.shiftKey || !on.scroll),
    };
  });
  surface.addEventListener("pointermove", (event) => {
    const [before, now] = [pointers.get(event.pointerId), placeOf(event)];
    if (!before) return on.hover(now.x, now.y, event);
    gesture.isDrag ||= Math.hypot(now.x - gesture.x, now.y - gesture.y) > DRAG_PIXELS;
    if (!gesture.isDrag) return;
    pointers.set(event.pointerId, now);
    const other = [...pointers.values()].find((place) => place !== now);
    if (other) {
      const apart = (/** @type {number} */ x) => Math.max(Math.abs(x - other.x), 4 * DRAG_PIXELS);
      viewport.zoom(apart(before.x) / apart(now.x), other.x);
    } else if (gesture.marks) {
      on.mark(gesture.x, now.x, false);
    } else {
      viewport.pan(before.x - now.x);
      on.scroll?.(before.y - now.y);
    }
  });
  surface.addEventListener("pointerup", (event) => {
    if (!pointers.delete(event.pointerId)) return;
    const { x, y } = placeOf(event);
    if (!gesture.isDrag) on.click(x, y);
    else if (gesture.marks) on.mark(gesture.x, x, true);
  });
  surface.addEventListener("pointercancel", (event) => pointers.delete(event.pointerId));
  const onWheel = (/** @type {WheelEvent} */ event) => {
    const [across, down] = [event.deltaX, event.deltaY].map((delta) => delta * (event.deltaMode ? PIXELS_A_LINE : 1));
    // A browser reports a pinch on a touchpad as the wheel with Ctrl.
    if (event.ctrlKey || event.metaKey || (!on.scroll && Math.abs(down) > Math.abs(across))) {
      viewport.zoom(Math.exp(Math.sign(down) * Math.min(Math.abs(down) / 100, 0.35)), placeOf(event).x);
    } else if (event.shiftKey || Math.abs(across) > Math.abs(down)) viewport.pan(across || down);
    else return;
    event.preventDefault();
  };
  surface.addEventListener("wheel", onWheel, { passive: false });
}

/**
 * W, A, S and D move for as long as they are held. Returns what takes a key, and tells whether it was one of them.
 * @param {Viewport} viewport @param {() => number} focus The x around which to zoom.
 */
export function heldKeys(viewport, focus) {
  /** @type {Set<string>} */
  const held = new Set();
  let movedUntil = 0;
  const move = (/** @type {Iterable<string>} */ keys, /** @type {number} */ ms) => {
    for (const key of keys) {
      const [zoom, pan] = MOVES[key];
      if (zoom) viewport.zoom(ZOOM_SPEED ** ((zoom * ms) / 1000), focus());
      else viewport.pan((pan * PAN_SPEED * viewport.width * ms) / 1000);
    }
  };
  const step = (/** @type {number} */ now) => {
    if (now > movedUntil) move(held, Math.min(now - movedUntil, FIRST_STEP_MS));
    movedUntil = Math.max(now, movedUntil);
    if (held.size) requestAnimationFrame(step);
  };
  addEventListener("keyup", (event) => held.delete(event.code));
  addEventListener("blur", () => held.clear());
  return (/** @type {KeyboardEvent} */ { code }) => {
    if (!(code in MOVES) || held.has(code)) return code in MOVES;
    if (!held.size) requestAnimationFrame(step);
    held.add(code);
    move([code], FIRST_STEP_MS);
    movedUntil = performance.now() + FIRST_STEP_MS;
    return true;
  };
}
