// A flame graph that grows downwards, with zoom, search and tooltips.

import { checkbox, fill, h, legend, remark, searchBox } from "zonestore/dom.js";
import { sum } from "zonestore/lists.js";
import { fullName, matcher, shortName } from "zonestore/page.js";
import { leaveTooltip, showTooltip } from "zonestore/tooltip.js";
import { amount, count, counted, percent } from "zonestore/units.js";

const ROW_HEIGHT = 20;
const NARROWEST_SHARE = 0.0008;
const NARROWEST_LABELLED_SHARE = 0.02;
// So many paths that are found or marked are drawn however narrow they are.
const MOST_WIDENED = 500;
// The change, as a share of the node's time, at which a differential graph has its full colour.
const STRONGEST_CHANGE = 0.5;

// Links and places the nodes of a tree, which lists each before its children, below one root.
function layOut({ parents, whole, wholes, ...columns }) {
  const root = { parent: null, children: [], depth: 0, left: 0, width: whole, name: null, ...wholes };
  const nodes = [];
  const keys = Object.keys(columns).filter((key) => Array.isArray(columns[key]));
  parents.forEach((above, at) => {
    const parent = nodes[above] ?? root;
    const before = parent.children.at(-1);
    const node = {
      parent,
      children: [],
      depth: parent.depth + 1,
      left: before ? before.left + before.width : parent.left,
    };
    for (const key of keys) node[key] = columns[key][at];
    parent.children.push(node);
    nodes.push(node);
  });
  return { root, nodes };
}

// A node and all below it, but for those below one that is not `entered`.
function subtree(top, entered = (_node) => true) {
  const nodes = [top];
  for (const node of nodes) if (entered(node)) for (const child of node.children) nodes.push(child);
  return nodes;
}

class FlameGraph {
  #tree;
  #root;
  #nodes;
  #zoomed;
  #current;
  #isSearching = false;
  #boxes = new Map();
  #canvas = h("div.flame-canvas");
  narrow = remark("Some paths are too narrow to draw. Click a box to zoom in.");
  onDraw = () => {};
  element = h(
    "div.flame",
    {
      tabindex: 0,
      role: "application",
      "aria-label": "Flame graph. The arrow keys move, Enter zooms in and Escape zooms out.",
      onkeydown: (event) => this.#onKey(event),
      onpointerleave: leaveTooltip,
      onblur: leaveTooltip,
    },
    this.#canvas,
  );

  /** @param {number[]} marked The names to outline. */
  show(tree, search, marked) {
    this.#tree = tree;
    ({ root: this.#root, nodes: this.#nodes } = layOut(tree));
    for (const node of this.#nodes) node.marked = marked.includes(node.name);
    this.#zoomed = this.#current = this.#root;
    this.search(search);
  }

  search(text) {
    const matches = matcher(text);
    this.#isSearching = Boolean(text.trim());
    for (const node of this.#nodes) node.matches = this.#isSearching && matches(node.name);
    this.#draw();
  }

  /** How much of what is zoomed in on matches or is marked, or null if none. @param {"matches" | "marked"} flag */
  tally(flag) {
    const found = subtree(this.#zoomed).filter((node) => node[flag]);
    if (!found.length) return null;
    // What lies below another is in that one's width.
    const outermost = subtree(this.#zoomed, (node) => !node[flag]).filter((node) => node[flag]);
    const total = (key) => sum(outermost, (node) => node[key]);
    const size = this.#tree.wholes
      ? `${this.#size(total("base"))} → ${this.#size(total("candidate"))}`
      : `${this.#size(total("width"))} (${percent(total("width") / (this.#root.width || 1))})`;
    const drawn = found.filter((node) => this.#boxes.has(node)).length;
    const narrow = drawn < found.length ? ` and ${count(found.length - drawn)} too narrow to draw` : "";
    const bound = this.#tree.left_out === 0 ? "" : "at least ";
    return `${this.#tree.of_kind.toUpperCase()}: ${bound}${size} in ${counted(drawn, "path")}${narrow}`;
  }

  get isZoomed() {
    return this.#zoomed !== this.#root;
  }

  reset() {
    this.#zoom(this.#root);
  }

  #zoom(node) {
    this.#zoomed = this.#current = node;
    this.#draw();
  }

  #draw() {
    const zoomed = this.#zoomed;
    const span = zoomed.width || 1;
    this.#boxes.clear();
    for (let node = zoomed.parent; node; node = node.parent) this.#addBox(node, 0, 1).classList.add("above");
    let deepest = 0;
    this.narrow.hidden = true;
    const isWide = (node) => node.width / span >= NARROWEST_SHARE;
    const sought = subtree(zoomed).filter((node) => (node.matches || node.marked) && !isWide(node));
    const widened = new Set(sought.sort((a, b) => b.width - a.width).slice(0, MOST_WIDENED));
    for (const node of widened) if (node.parent) widened.add(node.parent);
    const pending = [zoomed];
    for (const node of pending) {
      this.#addBox(node, (node.left - zoomed.left) / span, node === zoomed ? 1 : node.width / span);
      deepest = node.depth;
      const wide = node.children.filter((child) => isWide(child) || widened.has(child));
      if (wide.length < node.children.length) this.narrow.hidden = false;
      pending.push(...wide);
    }
    fill(this.#canvas, [...this.#boxes.values()]).style.height = `${(deepest + 1) * ROW_HEIGHT}px`;
    this.#boxes.get(this.#current)?.classList.add("current");
    this.onDraw();
  }

  #addBox(node, left, share) {
    const label = node === this.#root ? this.#rootLabel() : shortName(node.name);
    const point = (event) => showTooltip(event.clientX, event.clientY, ...this.#describe(node));
    const onclick = (event) => {
      this.#zoom(node);
      point(event);
    };
    const events = { onclick, onpointermove: point };
    const box = h("div.node", events, share >= NARROWEST_LABELLED_SHARE && label);
    Object.assign(box.style, { left: `${left * 100}%`, width: `${share * 100}%`, top: `${node.depth * ROW_HEIGHT}px` });
    if (this.#tree.wholes) {
      box.classList.add(node.delta > 0 ? "worse" : "better");
      const relative = Math.abs(node.delta) / Math.max(node.base, node.candidate, 1);
      box.style.setProperty("--tint", `${Math.min(relative / STRONGEST_CHANGE, 1) * 85}%`);
    } else if (node.kind) {
      box.classList.add(node.kind);
      // Neighbours differ a little, and a name looks the same wherever it is.
      box.style.setProperty("--tint", `${32 + ((node.name * 7) % 5) * 6}%`);
    }
    if (node.marked) box.classList.add("marked");
    if (this.#isSearching && node !== this.#root) box.classList.add(node.matches ? "match" : "faded");
    this.#boxes.set(node, box);
    return box;
  }

  #size(width) {
    return this.#tree.timed ? amount(width, this.#tree.unit) : counted(width, "call");
  }

  #rootLabel() {
    const { width, base, candidate } = this.#root;
    const size = this.#tree.wholes ? `${this.#size(base)} → ${this.#size(candidate)}` : this.#size(width);
    return `${this.#tree.of_kind.toUpperCase()} (${size})`;
  }

  #describe(node) {
    const title = node === this.#root ? this.#tree.of_kind.toUpperCase() : fullName(node.name);
    if (this.#tree.wholes) {
      const sides = [
        ["Base", this.#size(node.base)],
        ["Candidate", this.#size(node.candidate)],
        ["Change", `${node.delta > 0 ? "+" : ""}${this.#size(node.delta)}`],
      ];
      return [title, sides];
    }
    const own = node.count > 0 && [
      ["Count", count(node.count)],
      ["Total", amount(node.total_ns, this.#tree.unit)],
      ["Self", amount(node.self_ns, this.#tree.unit)],
    ];
    const share = percent(node.width / (this.#root.width || 1));
    return [title, [...(own || []), ["Width", `${this.#size(node.width)} (${share})`]]];
  }

  #onKey(event) {
    const node = this.#current;
    const level = [...this.#boxes.keys()].filter((other) => other.depth === node.depth);
    const moves = {
      ArrowUp: () => node.parent,
      ArrowDown: () => node.children.find((child) => this.#boxes.has(child)),
      ArrowLeft: () => level[level.indexOf(node) - 1],
      ArrowRight: () => level[level.indexOf(node) + 1],
      Enter: () => this.#zoom(node),
      Escape: () => this.#zoom(this.#root),
    };
    if (!moves[event.key]) return;
    event.preventDefault();
    this.#boxes.get(node).classList.remove("current");
    this.#current = moves[event.key]() ?? this.#current;
    const box = this.#boxes.get(this.#current);
    box.classList.add("current");
    box.scrollIntoView({ block: "nearest" });
    const { left, bottom } = box.getBoundingClientRect();
    showTooltip(left, bottom, ...this.#describe(this.#current));
  }
}

/**
 * A graph for each kind, since their times do not add up. Each of the `trees` says which it is `of_kind`, and whether
 * it is `inverted` and `under_launch`; there is a switch for what differs.
 * @param {{ search?: string, inverted?: boolean, under_launch?: boolean }} state Outlasts the view.
 * @param {{ kind: string, name: number, in_tree: number[] } | null} chosen A row whose paths are outlined.
 */
export function flameView(trees, state = {}, chosen = null) {
  const byKind = Map.groupBy(trees, (tree) => tree.of_kind);
  const graphs = new Map([...byKind.keys()].map((kind) => [kind, new FlameGraph()]));
  const all = [...graphs.values()];
  const remarks = h("div");
  const status = h("span.status", { role: "status" });
  const zoomOut = () => {
    for (const graph of all) graph.reset();
  };
  const reset = h("button", { onclick: zoomOut }, "Reset zoom");
  const marked = h("p.remark.outlined");
  const varies = (among, key) => among.some((tree) => tree[key] !== among[0][key]);
  const switches = [
    ["inverted", "Inverted"],
    ["under_launch", "GPU work under its launch"],
  ].filter(([key]) => varies(trees, key));
  const onDraw = () => {
    const tally = (flag) => all.flatMap((graph) => graph.tally(flag) ?? []).join("; ");
    reset.disabled = !all.some((graph) => graph.isZoomed);
    fill(status, state.search?.trim() && (tally("matches") || "No path found"));
    fill(
      marked,
      chosen && ["Outlined: ", h("b", {}, shortName(chosen.name)), `. ${tally("marked") || "It is in no path here"}.`],
    );
  };
  const show = () => {
    const shown = [...byKind.values()].map((own) =>
      own.find((tree) => switches.every(([key]) => !varies(own, key) || tree[key] === Boolean(state[key]))),
    );
    for (const tree of shown) {
      graphs
        .get(tree.of_kind)
        ?.show(tree, state.search ?? "", chosen?.kind === tree.of_kind ? (chosen?.in_tree ?? []) : []);
    }
    const leftOut = sum(shown, (tree) => tree.left_out);
    // A large inverted tree is built only as far as it is shown.
    const uncounted = shown.some((tree) => tree.left_out === null);
    const paths = uncounted ? "paths" : counted(leftOut, "path");
    fill(
      remarks,
      shown.some((tree) => !tree.timed) && remark("The log has no times, so widths are numbers of calls."),
      trees[0].wholes &&
        remark("A box is as wide as both sides together. The stronger its colour, the more it changed."),
      shown.some((tree) => tree.folded) && remark("Deeper levels are folded into the last one shown."),
      (uncounted || leftOut > 0) &&
        remark(`Left out: the narrowest ${paths}, whose time counts in the paths above them.`),
    );
  };
  const onSearch = (text) => {
    state.search = text;
    for (const graph of all) graph.search(text);
  };
  const onSwitch = (key) => (checked) => {
    state[key] = checked;
    show();
  };
  show();
  for (const graph of all) graph.onDraw = onDraw;
  onDraw();
  const colours = trees[0].wholes
    ? legend(["better", "Less than the base"], ["worse", "More"])
    : legend(["cpu", "CPU"], ["gpu", "GPU"], ["plain", "No time of its own"]);
  const toolbar = h(
    "div.toolbar",
    {},
    searchBox("Search the graph", onSearch, state.search),
    switches.map(([key, label]) => checkbox(label, state[key], onSwitch(key))),
    reset,
    status,
    colours,
  );
  return [toolbar, chosen && marked, all.map((graph) => [graph.element, graph.narrow]), remarks];
}
