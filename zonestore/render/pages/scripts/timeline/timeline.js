// A timeline of one run, or of two that move together: its controls, and what is chosen.

import { onReturn } from "zonestore/address.js";
import { fill, h, legend, remark, searchBox } from "zonestore/dom.js";
import { Bookmark } from "zonestore/timeline/bookmark.js";
import { grip, pathDetails, rangeDetails, rowDetails, saveLinks, standingView } from "zonestore/timeline/details.js";
import { followPointers, heldKeys } from "zonestore/timeline/gestures.js";
import { keysDialog, tooltipOf } from "zonestore/timeline/help.js";
import { Painter } from "zonestore/timeline/painter.js";
import { Pane } from "zonestore/timeline/pane.js";
import { drawRuler, exactly, RULER_HEIGHT } from "zonestore/timeline/ruler.js";
import { Viewport } from "zonestore/timeline/viewport.js";
import { hideTooltip, showTooltip } from "zonestore/tooltip.js";
import { count, duration } from "zonestore/units.js";

/** @import { Hit, Owner } from "./pane.js" */
/** @import { Path, Place, Range, Ref, Source } from "./types.d.ts" */

// A search waits this long for further typing.
const REST_MS = 300;
const NARROWEST_FOUND = 8;

export class Timeline {
  #viewport;
  #panes;
  #text = "";
  #pointerX = 0;
  #isDue = false;
  // Each counts up, so that a late answer to an earlier question is dropped.
  #turns = { choice: 0, hover: 0 };
  #bookmark;
  #typing = 0;
  /** @type {Promise<unknown>} */ #summarising = Promise.resolve();
  #ruler = /** @type {HTMLCanvasElement} */ (h("canvas", { title: "Drag to choose a range" }));
  #rulerPainter = new Painter(this.#ruler);
  #zero = h("span");
  #found = h("span.status", { role: "status" });
  #problem = h("span.problem", { role: "alert" });
  #progress = /** @type {HTMLProgressElement} */ (h("progress", { hidden: "", "aria-label": "Reading the trace" }));
  #details = h("div.details", { hidden: "", role: "region", "aria-label": "What is chosen" });
  #pathButton = h(
    "button",
    { title: "Of the chosen frame or range, or else of what is in sight", onclick: () => this.#togglePath() },
    "Critical path",
  );
  #keys = keysDialog();
  #search = searchBox("Search zones", (/** @type {string} */ text) => this.#onSearch(text));
  #filter = searchBox("Filter rows", (/** @type {string} */ text) => this.#onFilter(text));

  /** @param {Source[]} sources The run, and perhaps its base. */
  constructor(sources) {
    const [{ outline }] = sources;
    this.#viewport = new Viewport(outline.until - outline.since, () => this.#changed());
    /** @type {Owner} */
    const owner = {
      redraw: () => this.#redraw(),
      changed: () => this.#changed(),
      fail: (error) => this.#fail(error),
      click: (pane, hit) => this.#attempt(this.#onClick(pane, hit)),
      hover: (pane, hit, x, event) => this.#attempt(this.#onHover(pane, hit, x, event)),
      mark: (pane, from, to, isDone) => this.#onMark(pane, from, to, isDone),
    };
    const captions = sources.map((source, at) => (sources[1] ? `${at ? "Base: " : ""}${source.outline.title}` : null));
    this.#panes = sources.map((source, at) => new Pane(source, this.#viewport, owner, captions[at]));
    for (const [at, pane] of this.#panes.entries()) pane.element.id = `run${at}`;
    const none = () => {};
    const mark = (/** @type {number} */ from, /** @type {number} */ to, /** @type {boolean} */ isDone) =>
      this.#onMark(this.#panes[0], from, to, isDone);
    followPointers(this.#ruler, this.#viewport, { click: none, hover: none, mark, scroll: null });
    this.element = this.#assembled();
    this.#bookmark = new Bookmark(this.#panes, () => {
      const { since, until } = this.#viewport;
      return { since, until, search: this.#text, filter: this.#filter.value };
    });
    onReturn(() => this.#restore());
  }

  /** Call it once the element is in the page. @param {HTMLElement | Window} keyboard What hears its keys. */
  start(keyboard) {
    const move = heldKeys(this.#viewport, () => this.#pointerX);
    keyboard.addEventListener("keydown", (event) => this.#onKey(/** @type {KeyboardEvent} */ (event), move));
    new MutationObserver(() => this.#redraw()).observe(document.documentElement, { attributes: true });
    this.#restore();
  }

  /** Shows a range and its figures. @param {Range} range */
  showRange(range) {
    this.#viewport.fit(range.since, range.until);
    this.#chooseRange(this.#panes[0], range);
  }

  /** @param {Ref} ref */
  showRow(ref) {
    this.#attempt(this.#choose(this.#panes[0], ref, "link"));
  }

  /** Drops the choice, marks the zones with this text in their name, and goes to the first. @param {string} text */
  find(text) {
    this.#clear();
    this.#search.value = text;
    this.#setText(text);
    this.#attempt(this.#step(false, Number.MIN_SAFE_INTEGER));
  }

  /** @param {string} context */
  scrollTo(context) {
    this.#panes[0].scrollTo(this.#panes[0].layout.topOf(context));
  }

  #assembled() {
    const button = (/** @type {string} */ text, /** @type {string} */ title, /** @type {() => void} */ onclick) =>
      h("button", { title, "aria-label": title, onclick }, text);
    const toolbar = h(
      "div.toolbar",
      {},
      h(
        "span.finder",
        {},
        this.#search,
        [true, false].map((backwards) =>
          button(backwards ? "‹" : "›", backwards ? "Previous match" : "Next match", () =>
            this.#attempt(this.#step(backwards)),
          ),
        ),
      ),
      this.#found,
      this.#filter,
      h("button", { onclick: () => this.#fitAll() }, "Show all"),
      this.#panes[0].source.path && this.#pathButton,
      button("?", "Keys", () => this.#keys.showModal()),
      this.#progress,
      this.#problem,
      this.#panes[1] && legend(["better", "Faster than the base"], ["plain", "Alike"], ["worse", "Slower"]),
    );
    const ruler = h("div.time", {}, h("div.titles", { title: "From the start of the trace" }, this.#zero), this.#ruler);
    const panes = h(
      "div.panes",
      { onpointerleave: () => this.#leave() },
      this.#panes.map((pane) => pane.element),
    );
    return h("div.timeline", { tabindex: 0, "aria-busy": true }, toolbar, ruler, panes, this.#details, this.#keys);
  }

  #redraw() {
    this.element?.setAttribute("aria-busy", "true");
    if (this.#isDue) return;
    this.#isDue = true;
    requestAnimationFrame(() => {
      this.#isDue = false;
      this.#draw();
    });
  }

  #draw() {
    const viewport = this.#viewport;
    viewport.width = Math.max(this.#panes[0].canvas.clientWidth, 1);
    this.#pointerX ||= viewport.width / 2;
    for (const pane of this.#panes) pane.draw(this.#text);
    this.#ruler.style.width = `${viewport.width}px`;
    const context = this.#rulerPainter.begin({ ...viewport, height: RULER_HEIGHT });
    const zero = drawRuler(context, viewport, getComputedStyle(this.#ruler).color);
    this.#pathButton.setAttribute("aria-pressed", String(this.#panes.some(({ path }) => path)));
    this.#zero.textContent = zero ? exactly(BigInt(zero)) : "";
    const waiting = this.#panes.flatMap(({ loader }) => loader.progress ?? []);
    Object.assign(this.#progress, { hidden: !waiting.length, value: Math.min(...waiting, 1) });
    this.element.setAttribute("aria-busy", String(this.#isDue || this.#panes.some(({ loader }) => loader.isBusy)));
  }

  #changed() {
    this.#leave();
    this.#redraw();
    this.#bookmark.changed();
  }

  #restore() {
    this.#bookmark.follow(({ since, until, search, filter, aligned, panes }) => {
      const [first, second] = this.#panes;
      if (second) second.offset = aligned ?? first.source.outline.since - second.source.outline.since;
      if (until > since) this.#viewport.show(since, until);
      else this.#fitAll();
      [this.#search.value, this.#filter.value] = [search, filter];
      this.#setText(search);
      this.#clear();
      const choices = panes.map(({ toggled, pinned, chosen, range, path, top }, at) => {
        const pane = this.#panes[at];
        const known = pinned.filter((track) => track in pane.source.outline.tracks.name);
        Object.assign(pane.layout, { toggled, pinned: known, filter });
        if (range && !chosen) this.#chooseRange(pane, range);
        pane.arrange();
        pane.scrollTo(top);
        pane.path = null;
        const followed =
          path && pane.source.path?.(path).then((found) => this.#showPath(pane, found, !chosen && !range));
        return this.#attempt(Promise.all([followed, chosen && this.#choose(pane, chosen, "address")]));
      });
      return Promise.all(choices);
    });
  }

  #fitAll() {
    const edges = this.#panes.flatMap(({ source: { outline }, offset }) => [
      outline.since + offset,
      outline.until + offset,
    ]);
    const [since, until] = [Math.min(...edges), Math.max(...edges)];
    this.#viewport.show(since - (until - since) / 100, until + (until - since) / 100);
  }

  #fitChoice() {
    const pane = this.#panes.find(({ chosen, range, path }) => chosen ?? range ?? path);
    const { chosen, offset } = pane ?? {};
    const range = !chosen && (pane?.range ?? pane?.path?.range);
    if (!pane || offset === undefined) return this.#fitAll();
    if (range) return this.#viewport.fit(range.since + offset, range.until + offset);
    if (!chosen) return;
    const end = chosen.duration === -1 ? pane.source.outline.until : chosen.start + Math.max(chosen.duration, 0);
    const room = end > chosen.start ? 0 : this.#viewport.span / 8;
    this.#viewport.fit(chosen.start + offset - room, end + offset + room);
    this.#reveal(pane, chosen);
  }

  /** @param {KeyboardEvent} event @param {(event: KeyboardEvent) => boolean} move */
  #onKey(event, move) {
    if (event.target === this.#search && event.key === "Enter") {
      this.#setText(this.#search.value);
      return this.#attempt(this.#step(event.shiftKey));
    }
    if (event.target instanceof HTMLInputElement && event.key === "Escape") return this.element.focus();
    const isTyping = event.target instanceof HTMLInputElement || event.target instanceof HTMLSelectElement;
    if (isTyping || event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey || this.#keys.open) return;
    /** @type {Record<string, () => void>} */
    const actions = {
      c: () => this.#togglePath(),
      f: () => this.#fitChoice(),
      0: () => this.#fitAll(),
      n: () => this.#attempt(this.#step(event.shiftKey)),
      "/": () => this.#search.focus(),
      "?": () => this.#keys.showModal(),
      escape: () => this.#dropPaths(),
    };
    const action = actions[event.key.toLowerCase()];
    if (event.key.toLowerCase() in actions || move(event)) event.preventDefault();
    action?.();
  }

  /** @param {string} text */
  #onSearch(text) {
    clearTimeout(this.#typing);
    this.#typing = setTimeout(() => this.#setText(text), REST_MS);
  }

  /** @param {string} text */
  #setText(text) {
    clearTimeout(this.#typing);
    if (text.trim() === this.#text) return;
    const wanted = text.trim();
    this.#text = wanted;
    fill(this.#found);
    this.#changed();
    const counted = wanted ? Promise.all(this.#panes.map(({ source }) => source.count(wanted))) : null;
    const among = this.#panes[0].source.isCoarse ? " among the zones that the page has" : "";
    const show = (/** @type {number[]} */ [own, base]) =>
      wanted === this.#text &&
      fill(this.#found, `${count(own)} found${among}`, base !== undefined && `, ${count(base)} in the base`);
    if (counted) this.#attempt(counted.then(show));
  }

  /** @param {string} filter */
  #onFilter(filter) {
    for (const pane of this.#panes) {
      pane.layout.filter = filter;
      pane.arrange();
    }
    this.#changed();
  }

  /** @param {Pane} pane @param {Place} place */
  #reveal(pane, place) {
    if (pane.layout.isFilteredOut(place.strip)) {
      this.#filter.value = "";
      this.#onFilter("");
    }
    pane.reveal(place);
  }

  /** Goes on from the chosen row or from the edge of the view, and round the end. @param {boolean} backwards @param {number} [from] */
  async #step(backwards, from) {
    const text = this.#text;
    // It stays in the run of the chosen row, unless only the other has matches.
    for (const pane of text ? this.#panes.toSorted((a, b) => Number(!a.chosen) - Number(!b.chosen)) : []) {
      const { source, chosen, offset } = pane;
      const edge = (backwards ? this.#viewport.until : this.#viewport.since) - offset;
      const after = from === undefined && chosen ? chosen : undefined;
      const found =
        (await source.next(text, from ?? after?.start ?? edge, backwards, after)) ??
        (await source.next(text, backwards ? 2 ** 62 : -(2 ** 62), backwards));
      if (found) return this.#choose(pane, found, "link");
    }
  }

  /** @param {Pane} pane @param {Hit | null} hit */
  async #onClick(pane, hit) {
    this.element.focus({ preventScroll: true });
    if (!hit || hit.band.layer === "allocations") return this.#clear();
    const { band, tile, at } = hit;
    if (band.layer !== "frames") return this.#choose(pane, await pane.source.pick(band.strip, tile, at), "click");
    const frame = Number(tile.labels[tile.label[at]].name);
    this.#chooseRange(pane, { since: tile.start[at], until: tile.start[at] + tile.duration[at], frame });
  }

  /** @param {Pane} pane @param {Hit | null} hit @param {number} x @param {PointerEvent} event */
  async #onHover(pane, hit, x, event) {
    this.#pointerX = x;
    const turn = ++this.#turns.hover;
    if (!hit) return hideTooltip();
    const [title, facts] = await tooltipOf(pane.source, hit);
    if (turn === this.#turns.hover) showTooltip(event.clientX, event.clientY, title, facts);
  }

  #leave() {
    this.#turns.hover++;
    hideTooltip();
  }

  /** @param {Pane} pane @param {number} from @param {number} to @param {boolean} isDone */
  #onMark(pane, from, to, isDone) {
    const [since, until] = [from, to]
      .map((x) => Math.round(this.#viewport.time(x) - pane.offset))
      .sort((a, b) => a - b);
    if (isDone && until > since) return this.#chooseRange(pane, { since, until });
    for (const other of this.#panes)
      Object.assign(other, { chosen: null, range: other === pane ? { since, until } : null });
    this.#redraw();
  }

  #clear() {
    for (const pane of this.#panes) Object.assign(pane, { chosen: null, range: null, counterpart: null });
    this.#details.hidden = true;
    fill(this.#problem);
    this.#changed();
    return ++this.#turns.choice;
  }

  /** @param {Pane} pane @param {Ref} ref @param {"click" | "link" | "address"} by Only a link moves the time. */
  async #choose(pane, { layer, id }, by) {
    const [asked, goesThere] = [++this.#turns.choice, by === "link"];
    const row = await pane.source.describe({ layer, id });
    if (asked !== this.#turns.choice) return;
    const [turn, standing, viewport] = [this.#clear(), h("div.standing"), this.#viewport];
    pane.chosen = row;
    const body = rowDetails(row, standing, (place) => this.#attempt(this.#choose(pane, place, "link")));
    this.#showDetails(row.name, [layer === "zones" && this.#aligner(pane, row.start, { id })], body);
    const [left, right] = [row.start, row.start + Math.max(row.duration, 0)].map((time) =>
      viewport.x(time + pane.offset),
    );
    if (goesThere && row.duration > 0 && right - left < NARROWEST_FOUND) {
      viewport.fit(row.start + pane.offset - 4 * row.duration, row.start + pane.offset + 5 * row.duration);
    } else if (goesThere && (right < 0 || left > viewport.width)) {
      viewport.pan(left - Math.max(viewport.width - (right - left), viewport.width / 5) / 2);
    }
    if (goesThere) this.#reveal(pane, row);
    else if (by === "click") pane.keepInSight(row);
    const kind = pane.source.outline.strips.kind[row.strip];
    const found = pane.source.standing({ layer, id });
    this.#attempt(found.then((own) => turn === this.#turns.choice && fill(standing, standingView(own, row, kind))));
  }

  /** One summary is asked for at a time, since that of a long range keeps the source busy. @param {Pane} pane @param {Range} range */
  #chooseRange(pane, range) {
    const [turn, body] = [this.#clear(), h("div", { "aria-busy": true }, remark("Adding up the zones…"))];
    const { since, until, frame } = range;
    pane.range = range;
    this.#showDetails(
      titleOf(range),
      [frame !== undefined && this.#aligner(pane, since, { frame }), saveLinks(pane.source, range)],
      body,
    );
    const summarise = async () => {
      if (turn !== this.#turns.choice) return;
      fill(body, rangeDetails(await pane.source.summarise(since, until))).removeAttribute("aria-busy");
    };
    this.#summarising = this.#summarising.then(summarise).catch((error) => fill(body, remark(String(error.message))));
  }

  #togglePath() {
    const pane = this.#panes.find(({ range }) => range) ?? this.#panes[0];
    if (!pane.range && this.#panes.some(({ path }) => path)) return this.#dropPaths();
    if (!pane.source.path) return;
    const { outline } = pane.source;
    const since = Math.max(Math.round(this.#viewport.since - pane.offset), outline.since);
    const until = Math.max(Math.min(Math.round(this.#viewport.until - pane.offset), outline.until), since);
    const [range, turn] = [pane.range ?? { since, until }, this.#clear()];
    this.#showDetails(titleOf(range), [], h("div", { "aria-busy": true }, remark("Following the critical path…")));
    this.#attempt(
      pane.source.path(range).then((path) => turn === this.#turns.choice && this.#showPath(pane, path, true)),
    );
  }

  /** @param {Pane} pane @param {Path} path @param {boolean} hasDetails */
  #showPath(pane, path, hasDetails) {
    pane.path = path;
    if (hasDetails) this.#showDetails(`Critical path. ${titleOf(path.range)}`, [], pathDetails(path));
    this.#changed();
  }

  #dropPaths() {
    for (const pane of this.#panes) pane.path = null;
    this.#clear();
  }

  /** @param {string} title @param {unknown[]} actions @param {HTMLElement} body */
  #showDetails(title, actions, body) {
    const fit = h("button", { onclick: () => this.#fitChoice() }, "Fit");
    const close = h("button", { onclick: () => this.#clear(), "aria-label": "Close" }, "×");
    const toolbar = h("div.toolbar", {}, h("h3", { title }, title), actions, fit, close);
    fill(this.#details, grip(this.#details), toolbar, h("div.body", {}, body));
    this.#details.hidden = false;
  }

  /** @param {Pane} pane @param {number} start @param {{ frame: number } | { id: number }} chosen */
  #aligner(pane, start, chosen) {
    const [first, second] = this.#panes;
    const align = async () => {
      const other = await pane.source.counterpart?.(chosen);
      if (!other) return this.#fail(new Error("The other run has nothing like it."));
      const [offset, otherPane] = pane === first ? [start - other.start, second] : [other.start - start, first];
      if ("strip" in other) {
        otherPane.counterpart = other;
        this.#reveal(otherPane, other);
      }
      // What was chosen stays in its place.
      if (pane === second) this.#viewport.since += offset - second.offset;
      second.offset = offset;
      this.#changed();
    };
    return second && h("button", { onclick: () => this.#attempt(align()) }, "Align the runs here");
  }

  /** @param {Promise<unknown>} work */
  #attempt(work) {
    return work.catch((error) => this.#fail(error));
  }

  /** @param {unknown} error */
  #fail(error) {
    fill(this.#problem, error instanceof Error ? error.message : String(error));
    this.element.setAttribute("aria-busy", "false");
  }
}

/** @param {Range} range */
function titleOf({ since, until, frame }) {
  return `${frame === undefined ? "" : `Frame ${frame}: `}${duration(until - since)} from ${exactly(BigInt(since))}`;
}
