// The page's one tooltip. It is a live region, so that what the keyboard points at is also read out.

import { fill, h, required } from "zonestore/dom.js";

const TOOLTIP_GAP = 14;

let wasTouched = false;

// `x` and `y` are in the viewport. `facts` are pairs of a label and a value.
export function showTooltip(x, y, title, facts) {
  const tooltip = required("#tooltip");
  const rows = facts.filter(Boolean).map(([label, value]) => [h("dt", {}, label), h("dd", {}, value)]);
  fill(tooltip, h("strong", {}, title), h("dl", {}, rows));
  tooltip.hidden = false;
  const { clientWidth, clientHeight } = document.documentElement;
  const { offsetWidth, offsetHeight } = tooltip;
  const left = Math.min(x + TOOLTIP_GAP, clientWidth - offsetWidth - TOOLTIP_GAP);
  const top = y + TOOLTIP_GAP + offsetHeight < clientHeight ? y + TOOLTIP_GAP : y - TOOLTIP_GAP - offsetHeight;
  tooltip.style.translate = `${Math.max(left, 0)}px ${Math.max(top, 0)}px`;
}

export function hideTooltip() {
  required("#tooltip").hidden = true;
}

// Whether the page was last used with a finger. The events that follow a tap pass for those of a mouse.
export function isTouch() {
  return wasTouched;
}

// A finger leaves as soon as it lifts, so its tooltip stays until the next touch.
export function leaveTooltip() {
  if (!wasTouched) hideTooltip();
}

export function followTouches() {
  const note = (/** @type {Event} */ event) => {
    wasTouched = event instanceof PointerEvent && event.pointerType === "touch";
    if (wasTouched && event.type === "pointerdown") hideTooltip();
  };
  for (const type of ["pointerdown", "pointermove", "keydown"]) addEventListener(type, note, { capture: true });
  // Only a mouse brings up an element's `title`, and with it the whole of a name that is cut.
  addEventListener("pointerup", (event) => {
    const titled = wasTouched && event.target instanceof Element && event.target.closest("span[title]");
    if (titled) showTooltip(event.clientX, event.clientY, titled.getAttribute("title"), []);
  });
}
