// What every page has: its data, its names and its theme.

import { h } from "zonestore/dom.js";

let names = [];

// The data is JSON, compressed with gzip and written in base 64. A name in it is a position in its list `names`.
export async function start(draw) {
  const bytes = Uint8Array.from(atob(document.getElementById("data").textContent), (byte) => byte.charCodeAt(0));
  const data = await new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
  names = data.names;
  document.getElementById("theme").addEventListener("click", switchTheme);
  // These are buttons, as a link to a fragment would load the notebook itself into the frame that shows the page.
  for (const link of document.querySelectorAll("nav [data-section]")) {
    const section = document.getElementById(link.dataset.section);
    link.addEventListener("click", () => {
      section.focus({ preventScroll: true });
      section.scrollIntoView();
    });
  }
  draw(data);
  document.querySelector("main").setAttribute("aria-busy", "false");
}

// Adds the names that a server sent with an answer, and returns the position of the first.
export function addNames(more) {
  names = names.concat(more);
  return names.length - more.length;
}

export function fullName(name) {
  return names[name][0];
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

// A test of whether a name has this text in it, in any case.
export function matcher(text) {
  const wanted = text.trim().toLowerCase();
  return (name) => names[name].some((form) => form.toLowerCase().includes(wanted));
}

function switchTheme() {
  const root = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  root.dataset.theme = (root.dataset.theme ?? system) === "dark" ? "light" : "dark";
}
