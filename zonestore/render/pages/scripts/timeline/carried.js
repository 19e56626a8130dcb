// A source that lies in the page itself. A row's id is its position among those of all strips.

import { fullName, matcher, shortName } from "zonestore/page.js";
import { FRAMES } from "zonestore/timeline/layout.js";

/** @import { Carried, Label, Place, Ref, Source, Summary, Tile } from "./types.d.ts" */

const EDGE_TYPES = ["launch", "flow", "sync"];
const SEARCHED = ["zones", "marks"];
const PLOTS = ["counters", "allocations"];
const BINS = 32;
const ALL_TIME = { since: Number.NEGATIVE_INFINITY, until: Number.POSITIVE_INFINITY };

/** @implements {Source} */
export class CarriedSource {
  #data;
  #start;
  // Where each strip's rows begin, and last how many there are.
  #firsts;
  #strip;
  /** @type {Label[]} */ #labels;

  /** @param {Carried} data */
  constructor(data) {
    this.outline = data.outline;
    this.isCoarse = data.fullFrames !== null;
    this.#data = data;
    this.#start = runningSums(data.steps);
    this.#firsts = runningSums([0, ...data.sizes]);
    this.#strip = new Int32Array(data.steps.length);
    for (const strip of data.sizes.keys()) this.#strip.fill(strip, this.#firsts[strip], this.#firsts[strip + 1]);
    const { name, hue, isWork } = data.labels;
    this.#labels = name.map((own, path) => ({ path, name: shortName(own), hue: hue[path], isWork: isWork[path] > 0 }));
  }

  /** Whether it has every zone of a range. @param {number} since @param {number} until */
  hasAll(since, until) {
    const { number, start, duration } = this.#data.frames;
    const holds = (/** @type {number} */ at) => start[at] <= since && until <= start[at] + duration[at];
    return this.#data.fullFrames?.some((frame) => holds(number.indexOf(frame))) ?? true;
  }

  /** @type {Source["tiles"]} */
  async tiles(strips, _since, _until, _shift, text) {
    const isMatch = this.#matcher(text);
    const tileOf = (/** @type {number} */ strip) => {
      if (strip === FRAMES) return this.#frames();
      const ids = Array.from({ length: this.#data.sizes[strip] }, (_, at) => this.#firsts[strip] + at);
      return {
        ...this.#tile(ids),
        values: this.#values(strip),
        matches: text ? this.#tile(ids.filter(isMatch)) : undefined,
      };
    };
    return { tiles: new Map(strips.map((strip) => [strip, tileOf(strip)])), progress: null };
  }

  /** @type {Source["pick"]} */
  async pick(strip, _tile, at) {
    return this.#place(this.#firsts[strip] + at);
  }

  /** @type {Source["describe"]} */
  async describe({ id }) {
    if (!(id in this.#start)) throw new Error("This page has no such row.");
    const [place, { covered, label, labels, edges }] = [this.#place(id), this.#data];
    const stack = [];
    for (let node = label[id]; node >= 0; node = labels.parent[node]) stack.unshift(fullName(labels.name[node]));
    const [types, sources, targets] = edges.map(runningSums);
    const arrows = [...types.keys()]
      .filter((at) => sources[at] === id || targets[at] === id)
      .map((at) => {
        const isIncoming = targets[at] === id;
        return { ...this.#place(isIncoming ? sources[at] : targets[at]), type: EDGE_TYPES[types[at]], isIncoming };
      });
    /** @type {[string, string][]} */
    const facts = [
      ["start_ns", String(BigInt(this.outline.origin) + BigInt(place.start))],
      ["offset_ns", String(BigInt(place.start))],
    ];
    if (place.duration > 0) facts.push(["duration_ns", String(place.duration)]);
    if (place.layer === "zones" && place.duration > 0 && !this.isCoarse)
      facts.push(["self_ns", String(place.duration - covered[id])]);
    return { ...place, facts, args: [], stack, arrows };
  }

  /** @type {Source["standing"]} */
  async standing({ id }) {
    const { duration, label, labels } = this.#data;
    if (this.isCoarse || this.#layerOf(id) !== "zones" || duration[id] < 0) return null;
    const isAlike = (/** @type {number} */ at) =>
      labels.name[label[at]] === labels.name[label[id]] && this.#kindOf(at) === this.#kindOf(id);
    const sorted = Float64Array.from(
      duration.filter((ns, at) => ns >= 0 && isAlike(at) && this.#layerOf(at) === "zones"),
    ).sort();
    const [low, high] = [sorted[0], sorted[sorted.length - 1] + 1];
    const steps = Array.from({ length: BINS - 1 }, (_, at) =>
      Math.round(Math.max(low, 1) * (high / Math.max(low, 1)) ** ((at + 1) / BINS)),
    );
    const edges = [...new Set([low, ...steps, high])];
    const below = (/** @type {number} */ limit) => sorted.findLastIndex((ns) => ns < limit) + 1;
    const counts = edges.slice(1).map((edge, at) => below(edge) - below(edges[at]));
    return { edges, counts, shorter: below(duration[id]), isOfAll: true };
  }

  /** @type {Source["count"]} */
  async count(text) {
    return this.#matches(text).length;
  }

  /** @type {Source["next"]} */
  async next(text, start, backwards, after) {
    const sign = backwards ? -1 : 1;
    const order = (/** @type {number} */ a, /** @type {number} */ b) =>
      sign * (this.#start[a] - this.#start[b] || a - b);
    const later = this.#matches(text).filter((id) =>
      after ? order(id, after.id) > 0 : sign * (this.#start[id] - start) >= 0,
    );
    return later.length ? this.#place(later.reduce((best, id) => (order(id, best) < 0 ? id : best))) : null;
  }

  /** A page does not know a zone's children, so it counts only those that lie wholly in the range. @type {Source["summarise"]} */
  async summarise(since, until) {
    if (!this.hasAll(since, until))
      throw new Error("The page has only some zones of this range. “zonestore view” has all.");
    const { duration, covered, label, labels } = this.#data;
    /** @type {Map<string, Record<string, any>>} */
    const rows = new Map();
    for (const [id, start] of this.#start.entries()) {
      if (start < since || start + duration[id] > until || duration[id] < 0 || this.#layerOf(id) !== "zones") continue;
      const [kind, name, counted] = [this.#kindOf(id), labels.name[label[id]], labels.isWork[label[id]] > 0];
      const row = rows.get(`${kind} ${name} ${counted}`) ?? {
        kind,
        name,
        counted,
        count: 0,
        total_ns: 0,
        self_ns: 0,
        max_ns: 0,
      };
      let above = labels.parent[label[id]];
      while (above >= 0 && labels.name[above] !== name) above = labels.parent[above];
      row.count++;
      row.total_ns += above < 0 || kind === "gpu" ? duration[id] : 0;
      row.self_ns += duration[id] - covered[id];
      row.max_ns = Math.max(row.max_ns, duration[id]);
      rows.set(`${kind} ${name} ${counted}`, row);
    }
    return {
      rows: [...rows.values()],
      leftOut: 0,
      trees: [],
      remark: "Only the zones that lie wholly in the range count here.",
    };
  }

  /** @param {string} text */
  #matcher(text) {
    const hasText = this.#data.labels.name.map(matcher(text));
    return (/** @type {number} */ id) => hasText[this.#data.label[id]] && SEARCHED.includes(this.#layerOf(id));
  }

  /** @param {string} text */
  #matches(text) {
    return [...this.#start.keys()].filter(this.#matcher(text));
  }

  /** @param {number} id */
  #layerOf(id) {
    return this.outline.strips.layer[this.#strip[id]];
  }

  /** @param {number} id */
  #kindOf(id) {
    return this.outline.strips.kind[this.#strip[id]];
  }

  /** @param {number} id @returns {Place} */
  #place(id) {
    const { level, duration, label, labels } = this.#data;
    const name = fullName(labels.name[label[id]]);
    return {
      layer: this.#layerOf(id),
      id,
      strip: this.#strip[id],
      level: level[id],
      start: this.#start[id],
      duration: duration[id],
      name,
    };
  }

  /** @param {number[]} ids @returns {Tile} */
  #tile(ids) {
    const { shift, grid, ...data } = this.#data;
    const [start, duration, level, count, label] = [this.#start, data.duration, data.level, data.count, data.label].map(
      (column) => new Float64Array(ids.length).map((_, at) => column[ids[at]]),
    );
    const levels = level.reduce((most, own) => Math.max(most, own), 0) + 1;
    return { ...ALL_TIME, shift, grid, levels, start, duration, level, count, label, labels: this.#labels };
  }

  /** @param {number} strip */
  #values(strip) {
    const [{ layer }, { sizes, values }] = [this.outline.strips, this.#data];
    if (!PLOTS.includes(layer[strip])) return undefined;
    const first = sizes.slice(0, strip).reduce((sum, size, at) => sum + (PLOTS.includes(layer[at]) ? size : 0), 0);
    return values.map((row) =>
      Float64Array.from(row.slice(first, first + sizes[strip]), (value) => value ?? Number.NaN),
    );
  }

  /** @returns {Tile} */
  #frames() {
    const { number, start, duration } = this.#data.frames;
    const labels = number.map((own, path) => ({ path, name: String(own), hue: 0, isWork: true }));
    const level = new Float64Array(number.length);
    const times = { start: Float64Array.from(start), duration: Float64Array.from(duration) };
    return {
      ...ALL_TIME,
      ...times,
      shift: 0,
      grid: 0,
      levels: 1,
      level,
      count: level.map(() => 1),
      label: level.map((_, at) => at),
      labels,
    };
  }
}

/** @param {number[]} steps */
function runningSums(steps) {
  const sums = Float64Array.from(steps);
  for (let at = 1; at < sums.length; at++) sums[at] += sums[at - 1];
  return sums;
}
