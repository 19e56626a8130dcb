// Builds elements. Text from a trace only ever becomes a text node or an attribute's value.

// The tag may be followed by classes, as in "td.number". Children that are null or false are left out.
export function h(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes.filter(Boolean));
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== null && value !== undefined) element.setAttribute(name, value);
  }
  return fill(element, children);
}

// Appends an SVG element to `parent`, and returns it. The selector is as for `h`.
export function shape(parent, selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  element.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return parent.appendChild(fill(element, children));
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Number.POSITIVE_INFINITY).filter((child) => child || child === 0));
  return element;
}

/**
 * An element that the page's template has.
 * @template {HTMLElement} [T=HTMLElement]
 * @param {string} selector
 * @param {new () => T} [type]
 */
export function required(selector, type) {
  const element = document.querySelector(selector);
  if (!(element instanceof (type ?? HTMLElement))) throw new Error(`The page has no ${selector}`);
  return /** @type {T} */ (element);
}

// Puts a view into its section of the page. Without content, the section and its link are hidden.
export function showSection(id, content) {
  fill(required(`#${id} .view`), content);
  required(`#${id}`).hidden = !content;
  required(`nav [data-section="${id}"]`).hidden = !content;
}

export function remark(text) {
  return h("p.remark", {}, text);
}

export function badge(kind) {
  return h(`span.badge.${kind}`, {}, kind.toUpperCase());
}

export function figures(pairs) {
  const entries = pairs.map(([label, value]) => h("div", {}, h("dt", {}, label), h("dd", {}, value)));
  return h("dl.figures", {}, entries);
}

export function legend(...entries) {
  return h(
    "span.legend",
    {},
    entries.map(([style, label]) => h("span", {}, h(`i.${style}`), label)),
  );
}

export function searchBox(label, onSearch, value = "") {
  const oninput = (event) => onSearch(event.target.value);
  return h("input", { type: "search", placeholder: label, "aria-label": label, value, oninput });
}

export function checkbox(label, checked, onChange) {
  const onchange = (event) => onChange(event.target.checked);
  return h("label.check", {}, h("input", { type: "checkbox", checked: checked ? "" : null, onchange }), label);
}
