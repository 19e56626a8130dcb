// Draws tiles. Each level becomes one line of pixels, which is then stretched, so that the cost hardly grows with the zones.

import { colourOf, colourOfFrame, EDGE, faded, MATCH, mixed, PLAIN } from "zonestore/timeline/colours.js";
import { amount } from "zonestore/units.js";

/** @import { Band } from "./layout.js" */
/** @import { Tile } from "./types.d.ts" */
/** @typedef {{ since: number, span: number, width: number, height: number }} Scene */

const FONT = '11px system-ui, "Segoe UI", Roboto, "Liberation Sans", sans-serif';
const CHARACTER_WIDTH = 6;
const NARROWEST_LABELLED = 22;
const LOWEST_LABELLED = 14;
const LOWEST_LEVEL = 7;
const INK = "#14181f";

export class Painter {
  #context;
  #scratch = document.createElement("canvas");
  /** @type {ImageData | undefined} */ #image;
  #pixels = new Uint32Array();
  #density = 1;
  /** @type {Scene} */ #scene = { since: 0, span: 1, width: 1, height: 1 };
  // What waits for `flush`: where each line of pixels goes, and the texts.
  /** @type {[number, number][]} */ #lines = [];
  /** @type {[string, number, number, number][]} */ #texts = [];

  /** @param {HTMLCanvasElement} canvas */
  constructor(canvas) {
    this.#context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  }

  /** Clears the canvas, and returns what draws on it in CSS pixels. @param {Scene} scene */
  begin(scene) {
    const [context, density] = [this.#context, devicePixelRatio];
    const [width, height] = [scene.width, scene.height].map((size) => Math.max(Math.round(size * density), 1));
    if (!this.#image || context.canvas.width !== width || context.canvas.height !== height) {
      Object.assign(context.canvas, { width, height });
      this.#image = new ImageData(width, Math.ceil(scene.height / LOWEST_LEVEL) + 8);
      this.#pixels = new Uint32Array(this.#image.data.buffer);
      Object.assign(this.#scratch, { width, height: this.#image.height });
    }
    [this.#scene, this.#density] = [scene, density];
    context.setTransform(density, 0, 0, density, 0, 0);
    context.clearRect(0, 0, scene.width, scene.height);
    Object.assign(context, { imageSmoothingEnabled: false, font: FONT, textBaseline: "middle" });
    return context;
  }

  /**
   * A later tile covers the earlier ones where it has data.
   * @param {Band} band @param {Tile[]} tiles @param {{ isSearching: boolean, medianFrame: number }} style
   */
  zones(band, tiles, style) {
    const first = Math.max(Math.floor(-band.y / band.pitch), 0);
    const end = Math.min(Math.ceil((this.#scene.height - band.y) / band.pitch), band.levels);
    const width = this.#scratch.width;
    const lines = [];
    for (let level = first; level < end; level++) {
      lines[level] = this.#pixels.subarray(this.#lines.length * width, (this.#lines.length + 1) * width).fill(0);
      this.#lines.push([band.y + level * band.pitch, band.pitch - 1]);
    }
    for (const tile of tiles) {
      const [left, right] = [tile.since, tile.until].map((time) => this.#pixelAt(time));
      if (tile !== tiles[0]) for (const line of lines) line?.fill(0, left, right);
      this.#fill(band, tile, lines, style, tile === tiles.at(-1));
      if (style.isSearching && tile.matches) this.#mark(tile.matches, lines, band);
    }
  }

  // Puts the lines and their texts on the canvas.
  flush() {
    const [context, { width }] = [this.#context, this.#scratch];
    if (this.#image) this.#scratch.getContext("2d")?.putImageData(this.#image, 0, 0, 0, 0, width, this.#lines.length);
    this.#lines.forEach(([y, height], at) => {
      context.drawImage(this.#scratch, 0, at, width, 1, 0, y, this.#scene.width, height);
    });
    context.fillStyle = INK;
    for (const [text, x, y, room] of this.#texts) context.fillText(text, x, y, room);
    [this.#lines, this.#texts] = [[], []];
  }

  /** A step for each value, with a spike where a bucket's differ. @param {Band} band @param {Tile} tile @param {string} unit @param {string} ink */
  plot(band, tile, unit, ink) {
    if (!tile.values) return;
    const [context, { since, span, width }] = [this.#context, this.#scene];
    const [lowest, highest, last] = tile.values;
    const columns = [0, 1].map(() => new Float64Array(Math.ceil(width)).fill(Number.NaN));
    let [low, high] = [0, Number.NEGATIVE_INFINITY];
    const put = (/** @type {number} */ value, /** @type {number} */ left, /** @type {number} */ right) => {
      if (!Number.isFinite(value)) return;
      for (let x = Math.max(left, 0); x < Math.min(right, columns[0].length); x++) {
        if (!(columns[0][x] <= value)) columns[0][x] = value;
        if (!(columns[1][x] >= value)) columns[1][x] = value;
        [low, high] = [Math.min(low, value), Math.max(high, value)];
      }
    };
    const x = (/** @type {number} */ at) => Math.floor(((tile.start[at] - since) / span) * width);
    for (let at = 0; at < last.length; at++) {
      const isLast = at === last.length - 1;
      const end = isLast ? Math.ceil(((tile.until - since) / span) * width) : x(at + 1);
      put(last[at], x(at), Math.max(end, x(at) + 1));
      put(lowest[at], x(at), x(at) + 1);
      put(highest[at], x(at), x(at) + 1);
    }
    if (high === Number.NEGATIVE_INFINITY) return;
    const top = band.pitch > 2 * LOWEST_LABELLED ? 12 : 1;
    const y = (/** @type {number} */ value) =>
      Math.round(band.y + top + (band.pitch - top - 2) * (1 - (value - low) / (Math.max(high, 0) - low || 1)));
    const [area, edge] = [new Path2D(), new Path2D()];
    for (let left = 0, right = 1; left < width; left = right++) {
      const [least, most] = [columns[0][left], columns[1][left]];
      while (right < width && columns[0][right] === least && columns[1][right] === most) right++;
      if (Number.isNaN(most)) continue;
      area.rect(left, y(0), right - left, y(most) - y(0));
      edge.rect(left, y(most), right - left, y(least) - y(most) + 1);
    }
    context.fillStyle = "#4a9ad840";
    context.fill(area);
    context.fillStyle = "#3c8fd0";
    context.fill(edge);
    context.fillStyle = ink;
    if (top > 1) context.fillText(amount(high, unit), 4, band.y + 6);
  }

  /** @param {number} time */
  #pixelAt(time) {
    const { width } = this.#scratch;
    return Math.min(Math.max(Math.floor(((time - this.#scene.since) / this.#scene.span) * width), 0), width);
  }

  /**
   * @param {Band} band @param {Tile} tile @param {Uint32Array[]} lines
   * @param {{ isSearching: boolean, medianFrame: number }} style @param {boolean} hasTexts
   */
  #fill(band, tile, lines, { isSearching, medianFrame }, hasTexts) {
    const { start, duration, level, count, label, labels, grid } = tile;
    const [{ since, span }, { width }, density] = [this.#scene, this.#scratch, this.#density];
    const [scale, bucket] = [width / span, 2 ** tile.shift];
    const least = Math.ceil(band.layer === "marks" ? 2 * density : 1);
    const isFrames = band.layer === "frames";
    for (let at = 0; at < start.length; at++) {
      const line = lines[level[at]];
      if (!line) continue;
      const from = (start[at] - since) * scale;
      const to = duration[at] === -1 ? width : from + Math.max(duration[at], 0) * scale;
      const first =
        count[at] > 1 ? (start[at] - ((((start[at] - grid) % bucket) + bucket) % bucket) - since) * scale : from;
      const last = count[at] > 1 ? first + bucket * scale : to;
      if (first >= width || Math.max(to, last) < 0) continue;
      const own = labels[label[at]];
      own.colour ??= colourOf(own, band.layer);
      let colour = isFrames ? colourOfFrame(duration[at], medianFrame) : own.colour;
      if (isSearching && !isFrames) colour = mixed(colour, PLAIN, 0.85);
      const right = Math.min(Math.max(Math.floor(to), Math.floor(from) + least), width);
      let left = Math.max(Math.floor(from), 0);
      const isWide = right - left > 3 * density;
      // The others of the bucket lie somewhere in it, and must not pass for a part of a wide zone.
      for (let x = Math.max(Math.floor(first), 0); count[at] > 1 && x < Math.min(last, width); x++) {
        line[x] ||= last - first > 3 * density ? faded(colour) : mixed(colour, EDGE, isWide ? 0.5 : 0);
      }
      // Nor may a wide zone cover a narrow one that shares its first pixel.
      if (isWide && from >= 0 && line[left]) left++;
      if (right - left === 1) line[left] = colour;
      else if (right > left) line.fill(colour, left, right);
      if (isWide && to < width) line[right - 1] = mixed(colour, EDGE, 0.3);
      if (hasTexts && right - left > NARROWEST_LABELLED * density && band.pitch >= LOWEST_LABELLED) {
        this.#write(own.name, left / density, right / density, band.y + (level[at] + 0.5) * band.pitch);
      }
    }
  }

  /** On a folded track, the matches of all levels show on the first. @param {Tile} matches @param {Uint32Array[]} lines @param {Band} band */
  #mark({ start, duration, level }, lines, band) {
    const { since, span } = this.#scene;
    for (let at = 0; at < start.length; at++) {
      const end = duration[at] === -1 ? since + span : start[at] + Math.max(duration[at], 0);
      if (start[at] >= since + span || end < since) continue;
      const left = this.#pixelAt(start[at]);
      const right = Math.max(this.#pixelAt(end) - 1, left + Math.ceil(2 * this.#density));
      lines[Math.min(level[at], band.levels - 1)]?.fill(MATCH, left, right);
    }
  }

  /** @param {string} name @param {number} left @param {number} right @param {number} y */
  #write(name, left, right, y) {
    const room = right - left - 7;
    const fitting = Math.floor(room / CHARACTER_WIDTH);
    this.#texts.push([name.length <= fitting ? name : `${name.slice(0, fitting - 1)}…`, left + 4, y, room]);
  }
}
