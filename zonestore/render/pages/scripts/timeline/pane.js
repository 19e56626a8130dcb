// The rows of one run: their titles, and a canvas that draws those in sight.

import { badge, fill, h, remark } from "zonestore/dom.js";
import { followPointers } from "zonestore/timeline/gestures.js";
import { FRAMES, HEADING, Layout } from "zonestore/timeline/layout.js";
import { Loader } from "zonestore/timeline/loader.js";
import { Painter } from "zonestore/timeline/painter.js";
import { ticksOf } from "zonestore/timeline/ruler.js";

/** @import { Band, Row } from "./layout.js" */
/** @import { Description, Path, Place, Range, Source, Tile } from "./types.d.ts" */
/** @import { Viewport } from "./viewport.js" */
/** @typedef {{ band: Band, tile: Tile, at: number }} Hit */
/**
 * @typedef {object} Owner
 * @property {() => void} redraw
 * @property {() => void} changed Something that the address holds.
 * @property {(error: unknown) => void} fail
 * @property {(pane: Pane, hit: Hit | null) => void} click
 * @property {(pane: Pane, hit: Hit | null, x: number, event: PointerEvent) => void} hover
 * @property {(pane: Pane, from: number, to: number, isDone: boolean) => void} mark
 */

const [NEAR_PIXELS, NARROWEST_LEG] = [3, 8];
const [TITLE_LINE_HEIGHT, MOST_TITLE_LINES] = [15, 4];
const [GRID, HEADING_WASH, RANGE_WASH, RANGE_EDGE, ARROW] = ["#8882", "#8881", "#3c8fd026", "#3c8fd0", "#d0451b"];

// Only its opacity counts: so much of what is off the critical path is erased.
const OFF_PATH = "#000b";

export class Pane {
  // Added to its times, to line it up with the other run.
  offset = 0;
  /** @type {Description | null} */ chosen = null;
  /** @type {Range | null} */ range = null;
  // It stays while zones are chosen, so that they can be looked at one by one.
  /** @type {Path | null} */ path = null;
  // The zone that was aligned with the other run's chosen one.
  /** @type {Place | null} */ counterpart = null;
  canvas = /** @type {HTMLCanvasElement} */ (h("canvas", { role: "img", "aria-label": "Zones over time" }));
  #viewport;
  #owner;
  #painter = new Painter(this.canvas);
  #titles = h("div.titles");
  #spacer = h("div");
  #sight = h("div.sight", {}, this.#titles, this.canvas);
  #scroller = h("div.rows", {}, this.#sight, this.#spacer);
  #nothing = remark("");
  /** Those in sight, the fixed ones first. @type {Row[]} */ #rows = [];
  #fixedHeight = 0;
  #titled = "";
  /** @type {{ pixels: number, reached: number } | null} */ #owed = null;

  /** @param {Source} source @param {Viewport} viewport @param {Owner} owner @param {string | null} caption */
  constructor(source, viewport, owner, caption) {
    [this.#viewport, this.#owner] = [viewport, owner];
    this.source = source;
    this.layout = new Layout(source.outline);
    this.loader = new Loader(source, (tiles) => this.#onTiles(tiles), owner.fail);
    this.element = h("div.pane", {}, caption && h("div.caption", {}, caption), this.#nothing, this.#scroller);
    followPointers(this.canvas, viewport, {
      click: (x, y) => owner.click(this, this.#hit(x, y)),
      hover: (x, y, event) => owner.hover(this, this.#hit(x, y), x, event),
      mark: (from, to, isDone) => owner.mark(this, from, to, isDone),
      scroll: (pixels) => this.#scroller.scrollBy(0, pixels),
    });
    this.#scroller.addEventListener("scroll", owner.changed);
    new ResizeObserver(() => this.arrange()).observe(this.#scroller);
  }

  get top() {
    return this.#scroller.scrollTop;
  }

  /** The rows may be too short for that until their tiles and the details have come. @param {number} pixels */
  scrollTo(pixels) {
    this.#scroller.scrollTop = pixels;
    this.#owed = this.top < pixels - 1 ? { pixels, reached: this.top } : null;
  }

  arrange() {
    const height = this.#scroller.clientHeight;
    this.layout.arrange();
    const hasTracks = this.source.outline.tracks.name.length > 0;
    this.#nothing.hidden = hasTracks && (this.layout.height > 0 || !this.layout.filter.trim());
    fill(this.#nothing, hasTracks ? "No row has these words." : "The trace is empty, or the filters take nothing.");
    const last = this.layout.fixed.at(-1);
    this.#fixedHeight = last ? last.y + last.height : 0;
    this.#sight.style.height = `${height}px`;
    this.#spacer.style.height = `${Math.max(this.layout.height + this.#fixedHeight - height, 0)}px`;
    if (this.#owed && this.#owed.reached === this.top) this.scrollTo(this.#owed.pixels);
    this.#titled = "";
    this.#owner.redraw();
  }

  /** Unfolds and scrolls until a row is in sight. @param {Place} place */
  reveal(place) {
    this.layout.reveal(place.strip);
    this.keepInSight(place);
  }

  /** @param {Place} place */
  keepInSight(place) {
    this.#owed = null;
    this.arrange();
    const [y, height] = [this.#yOf(place), this.#scroller.clientHeight];
    const isFixed = this.layout.fixed.some((row) => row.bands.some((band) => band.strip === place.strip));
    if (y !== null && !isFixed && (y < this.#fixedHeight + 9 || y > height - 9)) {
      this.#scroller.scrollTop += y - (this.#fixedHeight + height) / 2;
    }
  }

  /** @param {string} text What is searched for. */
  draw(text) {
    const [{ span, width, shift }, height] = [this.#viewport, this.#scroller.clientHeight];
    const since = this.#viewport.since - this.offset;
    const fixed = this.layout.fixed.filter((row) => row.y < height);
    const lift = this.#fixedHeight - Math.round(this.top);
    const scrolling = this.layout.between(this.#fixedHeight - lift, height - lift, lift);
    this.#rows = [...fixed, ...scrolling];
    const strips = this.#rows.flatMap((row) => row.bands.map((band) => band.strip));
    this.loader.want({ strips, since, until: since + span, shift, text });
    this.#drawTitles(fixed, scrolling, `${lift} ${height}`);
    const context = this.#painter.begin({ since, span, width, height });
    this.#drawRows(context, scrolling, text, height);
    context.clearRect(0, 0, width, this.#fixedHeight);
    this.#drawRows(context, fixed, text, this.#fixedHeight);
    if (this.path) this.#drawPath(context, this.path, height);
    this.#drawChoice(context, height);
  }

  /** @param {Map<number, Tile>} tiles */
  #onTiles(tiles) {
    const grown = [...tiles].filter(([strip, tile]) => strip !== FRAMES && tile.levels !== this.layout.levels[strip]);
    for (const [strip, tile] of grown) this.layout.levels[strip] = tile.levels;
    if (grown.length) this.arrange();
    this.#owner.redraw();
  }

  /** @param {CanvasRenderingContext2D} context @param {Row[]} rows @param {string} text @param {number} height */
  #drawRows(context, rows, text, height) {
    const [viewport, { outline }] = [this.#viewport, this.source];
    const style = { isSearching: Boolean(text), medianFrame: outline.medianFrame ?? 0 };
    const ink = getComputedStyle(this.canvas).color;
    context.fillStyle = GRID;
    for (const time of ticksOf(viewport)) context.fillRect(Math.floor(viewport.x(time)), 0, 1, height);
    for (const row of rows) {
      context.fillStyle = GRID;
      context.fillRect(0, row.y + row.height - 1, viewport.width, 1);
      context.fillStyle = HEADING_WASH;
      if (row.track === HEADING) context.fillRect(0, row.y, viewport.width, row.height);
      for (const band of row.bands) {
        const tiles = this.loader.tilesOf(band.strip);
        if (tiles[0]?.values) this.#painter.plot(band, tiles[0], outline.strips.unit[band.strip] ?? "", ink);
        else this.#painter.zones(band, tiles, style);
      }
    }
    this.#painter.flush();
  }

  /** Far outside the canvas, a browser draws inexactly. @param {number} time */
  #x(time) {
    return Math.min(Math.max(this.#viewport.x(time + this.offset), -1e4), 1e4);
  }

  /** Fades all but the path, and draws a line along it. @param {CanvasRenderingContext2D} context @param {Path} path @param {number} height */
  #drawPath(context, { legs }, height) {
    const bands = new Map(this.#rows.flatMap((row) => row.bands.map((band) => [band.strip, band])));
    /** @type {Map<number, number | null>} */
    const tops = new Map();
    const [faded, line] = [new Path2D(), new Path2D()];
    faded.rect(0, this.#rows[0]?.track === FRAMES ? this.#rows[0].height : 0, this.#viewport.width, height);
    let reached = Number.NEGATIVE_INFINITY;
    legs.strip.forEach((strip, at) => {
      const [left, right, band] = [this.#x(legs.since[at]), this.#x(legs.until[at]), bands.get(strip)];
      if (right < 0 || left > this.#viewport.width) return;
      // It winds the other way round, and so cuts a hole.
      if (band) faded.rect(right, band.y, left - right, band.levels * band.pitch);
      // The lines to and from many short legs would cover the zones between their rows.
      if (right - left < NARROWEST_LEG) return;
      if (!tops.has(strip)) tops.set(strip, band ? band.y - 1 : this.#yOf({ strip, level: 0 }));
      const y = tops.get(strip) ?? 0;
      if (left - reached < NARROWEST_LEG) line.lineTo(left, y);
      else line.moveTo(left, y);
      line.lineTo(right, y);
      reached = right;
    });
    Object.assign(context, { fillStyle: OFF_PATH, globalCompositeOperation: "destination-out" });
    context.fill(faded);
    Object.assign(context, { strokeStyle: ARROW, lineWidth: 2, globalCompositeOperation: "source-over" });
    context.stroke(line);
  }

  /** @param {CanvasRenderingContext2D} context @param {number} height */
  #drawChoice(context, height) {
    const x = (/** @type {number} */ time) => this.#x(time);
    if (this.range) {
      Object.assign(context, { fillStyle: RANGE_WASH, globalCompositeOperation: "destination-over" });
      context.fillRect(x(this.range.since), 0, x(this.range.until) - x(this.range.since), height);
      Object.assign(context, { fillStyle: RANGE_EDGE, globalCompositeOperation: "source-over" });
      for (const time of [this.range.since, this.range.until]) context.fillRect(Math.floor(x(time)), 0, 1, height);
    }
    const zone = this.chosen ?? this.counterpart;
    const y = zone && this.#yOf(zone);
    if (!zone || y === null) return;
    const endOf = (/** @type {Place} */ { start, duration }) =>
      x(duration === -1 ? Number.MAX_VALUE : start + Math.max(duration, 0));
    Object.assign(context, { strokeStyle: getComputedStyle(this.element).color, lineWidth: 2 });
    context.strokeRect(x(zone.start) - 1, y - 9, Math.max(endOf(zone) - x(zone.start), 1) + 2, 17);
    Object.assign(context, { strokeStyle: ARROW, fillStyle: ARROW, lineWidth: 1.5 });
    for (const arrow of this.chosen?.arrows ?? []) {
      const ends = [
        { place: zone, y },
        { place: arrow, y: this.#yOf(arrow) ?? y },
      ];
      const [from, to] = arrow.isIncoming ? ends.reverse() : ends;
      // A wait ends with the work that it was for; all else starts after its cause.
      const isWait = arrow.type === "sync" && to.place.start < from.place.start + from.place.duration;
      const toX = isWait ? endOf(to.place) : x(to.place.start);
      drawArrow(context, Math.min(endOf(from.place), Math.max(toX, x(from.place.start))), from.y, toX, to.y);
    }
  }

  /** The middle of a row's level, or of its folded context's heading. @param {Pick<Place, "strip" | "level">} place */
  #yOf({ strip, level }) {
    const has = (/** @type {Band} */ band) => band.strip === strip;
    const fixed = this.layout.fixed.find((row) => row.bands.some(has));
    const row = fixed ?? this.layout.rowOf(strip);
    if (!row) return null;
    const band = row.bands.find(has);
    const y = band ? band.y + (Math.min(level, band.levels - 1) + 0.5) * band.pitch : row.y + row.height / 2;
    return fixed ? y : y + this.#fixedHeight - Math.round(this.top);
  }

  /** What is drawn at a point, or nearest beside it. @param {number} x @param {number} y @returns {Hit | null} */
  #hit(x, y) {
    const row = this.#rows.find((row) => row.y <= y && y < row.y + row.height);
    const band = row?.bands.find((band) => band.y <= y && y < band.y + band.levels * band.pitch);
    const tile = band && this.loader.tilesOf(band.strip).at(-1);
    if (!band || !tile) return null;
    const [time, level] = [this.#viewport.time(x) - this.offset, Math.floor((y - band.y) / band.pitch)];
    let [nearest, least] = [-1, (NEAR_PIXELS * this.#viewport.span) / this.#viewport.width];
    for (let at = 0; at < tile.start.length; at++) {
      const goesOn = tile.duration[at] === -1 || tile.values;
      const end = goesOn ? Number.POSITIVE_INFINITY : tile.start[at] + Math.max(tile.duration[at], 0);
      const apart = Math.max(tile.start[at] - time, time - end, 0);
      if (tile.level[at] === level && apart <= least) [nearest, least] = [at, apart];
    }
    return nearest < 0 ? null : { band, tile, at: nearest };
  }

  /** @param {Row[]} fixed @param {Row[]} scrolling @param {string} key Equal while they stay in place. */
  #drawTitles(fixed, scrolling, key) {
    if (key === this.#titled) return;
    this.#titled = key;
    const focused = this.#titles.contains(document.activeElement) && document.activeElement?.id;
    fill(
      this.#titles,
      [...scrolling, ...fixed].map((row) => this.#title(row, fixed.includes(row))),
    );
    if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
  }

  /** @param {Row} row @param {boolean} isFixed */
  #title(row, isFixed) {
    const [{ layout }, { contexts, tracks }] = [this, this.source.outline];
    const act = (/** @type {() => void} */ change) => () => {
      change();
      this.#owed = null;
      this.arrange();
      this.#owner.changed();
    };
    const isHeading = row.track === HEADING;
    const name = isHeading ? contexts.name[row.context] : (tracks.name[row.track] ?? "Frames");
    const id = `${this.element.id}-${row.context}-${row.track}`;
    const about =
      row.track >= 0 ? [name, tracks.id[row.track], contexts.name[row.context]].filter(Boolean).join("\n") : name;
    const folds = { id, title: about, "aria-expanded": !layout.isFolded(row), onclick: act(() => layout.toggle(row)) };
    const pin = act(() => {
      layout.pinned = isFixed ? layout.pinned.filter((track) => track !== row.track) : [...layout.pinned, row.track];
    });
    const pins = {
      id: `${id}-pin`,
      title: isFixed ? "Unpin" : "Pin to the top",
      "aria-label": `Pin ${name}`,
      "aria-pressed": isFixed,
      onclick: pin,
    };
    const nativeId = row.track >= 0 && tracks.id[row.track];
    const label = h("span", {}, name, nativeId && !name?.includes(nativeId) && h("small", {}, ` ${nativeId}`));
    const element = h(
      `div.title.${isHeading ? "heading" : ""}.${isFixed ? "fixed" : ""}`,
      {},
      row.track === FRAMES ? label : h("button.fold", folds, isHeading && badge(contexts.kind[row.context]), label),
      row.track >= 0 && h("button.pin", pins),
    );
    // The title of a tall track stays in sight for as long as the track does.
    const hidden = isFixed ? 0 : Math.max(Math.min(this.#fixedHeight - row.y, row.height - 22), 0);
    Object.assign(element.style, { top: `${row.y + hidden}px`, height: `${row.height - hidden}px` });
    const lines = Math.min(Math.floor((row.height - hidden - 4) / TITLE_LINE_HEIGHT), MOST_TITLE_LINES);
    if (lines > 1) label.classList.add("wrapped");
    label.style.setProperty("--lines", String(lines));
    return element;
  }
}

/** @param {CanvasRenderingContext2D} context @param {number} x0 @param {number} y0 @param {number} x1 @param {number} y1 */
function drawArrow(context, x0, y0, x1, y1) {
  const bend = Math.max(Math.abs(x1 - x0) / 2, 24);
  context.stroke(new Path2D(`M${x0},${y0}C${x0 + bend},${y0} ${x1 - bend},${y1} ${x1 - 5},${y1}`));
  context.fill(new Path2D(`M${x1},${y1}l-7,-4v8z`));
}
