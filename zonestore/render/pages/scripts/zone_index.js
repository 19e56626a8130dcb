// What the report's views ask of the zones that its timeline carries.

import { fullName, stemOf } from "zonestore/page.js";

/** @import { CarriedSource } from "./timeline/carried.js" */
/** @import { Carried, Tile } from "./timeline/types.d.ts" */
/** @typedef {{ offset_ns: number, duration_ns: number }} Stretch */
/** @typedef {{ strip: number, track: number, title: string, context: string, kind: string, tile: Tile }} Lane */
/**
 * @typedef {object} Sought
 * @property {string} [kind]
 * @property {number} [name]
 * @property {(lane: Lane) => boolean} [on]
 * @property {Stretch} [during]
 */

const LONGEST_TITLE = 200;

export class ZoneIndex {
  #carried;
  #lanes;
  #source;

  /** @param {Carried} carried @param {Lane[]} lanes @param {CarriedSource} source */
  constructor(carried, lanes, source) {
    [this.#carried, this.#lanes, this.#source] = [carried, lanes, source];
  }

  /** @param {Carried} carried @param {CarriedSource} source */
  static async of(carried, source) {
    const { contexts, tracks, strips, since, until } = source.outline;
    const wanted = [...strips.layer.keys()].filter((strip) => strips.layer[strip] === "zones");
    const { tiles } = await source.tiles(wanted, since, until, 0, "");
    let [track, context] = [0, 0];
    const lanes = [...tiles].map(([strip, tile]) => {
      while (tracks.firstStrip[track + 1] <= strip) track++;
      while (contexts.firstTrack[context + 1] <= track) context++;
      return {
        strip,
        track,
        title: tracks.name[track],
        context: contexts.name[context],
        kind: strips.kind[strip],
        tile,
      };
    });
    return new ZoneIndex(carried, lanes, source);
  }

  /** @param {{ kind: string | null, context: number | null }} scope */
  within({ kind, context }) {
    const takes = (/** @type {Lane} */ lane) =>
      (!kind || lane.kind === kind) && (context === null || isCalled(lane.context, context));
    return new ZoneIndex(this.#carried, this.#lanes.filter(takes), this.#source);
  }

  get frames() {
    const { number, start, duration } = this.#carried.frames;
    return number.map((own, at) => ({ number: own, offset_ns: start[at], duration_ns: duration[at] }));
  }

  /** @param {Stretch} stretch */
  hasAll(stretch) {
    return this.#source.hasAll(stretch.offset_ns, endOf(stretch));
  }

  /** The zone that lasts longest, or longest `during` a stretch. @param {Sought} sought */
  longest({ kind, name, on, during }) {
    const names = this.#carried.labels.name;
    const [since, until] = during ? [during.offset_ns, endOf(during)] : [-Infinity, Infinity];
    let [best, most] = [/** @type {{ lane: Lane, at: number } | null} */ (null), -1];
    for (const lane of this.#lanes) {
      if ((kind && lane.kind !== kind) || (on && !on(lane))) continue;
      const { start, duration, label } = lane.tile;
      for (let at = 0; at < start.length; at++) {
        const own = names[label[at]];
        if (name !== undefined && own !== name && stemOf(own) !== name) continue;
        const ns = Math.min(start[at] + duration[at], until) - Math.max(start[at], since);
        if (ns > most) [best, most] = [{ lane, at }, ns];
      }
    }
    return best;
  }

  /**
   * For each track that is in a zone during a stretch: its time in zones of work and in others, and by name.
   * Where it has several lanes, the one with the most work stands for it.
   * @param {Stretch} stretch
   */
  doings(stretch) {
    const { name, isWork } = this.#carried.labels;
    const rows = this.#lanes.flatMap(({ tile, ...lane }) => {
      /** @type {Map<number, number>} */
      const byName = new Map();
      const times = { work_ns: 0, other_ns: 0 };
      // A GPU's annotations repeat the time of the work in them.
      const counts = (/** @type {number} */ label) => lane.kind === "cpu" || isWork[label] > 0;
      for (const [label, ns] of innermostTimes(tile, stretch, counts)) {
        times[isWork[label] ? "work_ns" : "other_ns"] += ns;
        byName.set(stemOf(name[label]), (byName.get(stemOf(name[label])) ?? 0) + ns);
      }
      return byName.size ? { ...lane, ...times, names: [...byName].sort((a, b) => b[1] - a[1]) } : [];
    });
    return [...new Map(rows.sort((a, b) => a.work_ns - b.work_ns).map((row) => [row.track, row])).values()];
  }
}

/** The timeline has only the beginning of a very long title. @param {string} title @param {number} name */
export function isCalled(title, name) {
  return title === fullName(name) || (title.length >= LONGEST_TITLE && fullName(name).startsWith(title));
}

/** @param {Stretch} stretch */
function endOf({ offset_ns, duration_ns }) {
  return offset_ns + duration_ns;
}

/**
 * By label, the time of a stretch in which its zones are the last to have begun. For nested zones that is self time.
 * @param {Tile} tile @param {Stretch} stretch @param {(label: number) => boolean} counts
 */
function innermostTimes({ start, duration, level, label }, stretch, counts) {
  const [since, until] = [stretch.offset_ns, endOf(stretch)];
  const zones = [];
  for (let at = 0; at < start.length; at++) {
    if (duration[at] > 0 && start[at] < until && start[at] + duration[at] > since && counts(label[at])) zones.push(at);
  }
  zones.sort((a, b) => start[a] - start[b] || level[a] - level[b]);
  /** @type {Map<number, number>} */
  const times = new Map();
  /** @type {number[]} */
  const open = [];
  let now = since;
  const advance = (/** @type {number} */ to) => {
    while (open.length) {
      const zone = open[open.length - 1];
      const end = Math.min(start[zone] + duration[zone], to);
      if (end > now) times.set(label[zone], (times.get(label[zone]) ?? 0) + end - now);
      now = Math.max(now, end);
      if (start[zone] + duration[zone] > to) break;
      open.pop();
    }
    now = Math.max(now, to);
  };
  for (const zone of zones) {
    advance(start[zone]);
    open.push(zone);
  }
  advance(until);
  return times;
}
