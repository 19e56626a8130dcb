// What every page has: its data, its names and its theme.

import { follow, recall } from "zonestore/address.js";
import { h, required } from "zonestore/dom.js";
import { followTouches } from "zonestore/tooltip.js";

let names = [];
/** For a name with a counter in it, the name of its group. @type {Record<number, number>} */
let stems = {};

// The data is JSON, compressed with gzip and written in base 64. A name in it is a position in its list `names`.
export async function start(draw) {
  const setTheme = follow(["theme"], () => document.documentElement.setAttribute("data-theme", recall("theme") ?? ""));
  const bytes = Uint8Array.from(atob(required("#data").textContent), (byte) => byte.charCodeAt(0));
  const data = await new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
  names = data.names;
  stems = data.stems ?? {};
  required("#theme").addEventListener("click", () => setTheme({ theme: isDark() ? "light" : "dark" }));
  followTouches();
  // These are buttons, as a link to a fragment would load the notebook itself into the frame that shows the page.
  for (const link of document.querySelectorAll("nav [data-section]")) {
    const section = required(`#${link.getAttribute("data-section")}`);
    link.addEventListener("click", () => {
      section.focus({ preventScroll: true });
      section.scrollIntoView();
    });
  }
  await draw(data);
  required("main").setAttribute("aria-busy", "false");
}

// Adds the names that a server sent with an answer, and returns the position of the first.
export function addNames(more) {
  names = names.concat(more);
  return names.length - more.length;
}

export function fullName(name) {
  return names[name][0];
}

// What a table of grouped names calls it.
export function stemOf(name) {
  return stems[name] ?? name;
}

export function shortName(name) {
  return names[name].at(-2) ?? fullName(name);
}

// What follows an ellipsis tells the name from similar ones, so a narrow cell cuts the part before it.
export function nameCell(name) {
  const shortest = names[name].at(-1);
  const label = shortName(name).startsWith(shortest.slice(0, -1)) ? shortName(name) : shortest;
  const cut = label !== fullName(name) ? label.slice(0, -1).indexOf("…") + 1 : 0;
  const parts = cut ? [h("span.head", {}, label.slice(0, cut)), h("span", {}, label.slice(cut))] : h("span", {}, label);
  return h("span.name", { title: fullName(name) }, parts);
}

export function nameHeading(name) {
  return h("h3.full-name", { tabindex: 0 }, fullName(name));
}

// A test of whether a name, or that of its group, has this text in it, in any case.
export function matcher(text) {
  const wanted = text.trim().toLowerCase();
  const has = (name) => names[name].some((form) => form.toLowerCase().includes(wanted));
  return (name) => has(name) || (name in stems && has(stems[name]));
}

function isDark() {
  const theme = recall("theme");
  return theme === "dark" || (theme !== "light" && matchMedia("(prefers-color-scheme: dark)").matches);
}
