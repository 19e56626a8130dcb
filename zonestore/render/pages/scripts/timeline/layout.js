// Which rows a pane has, and where. A row is a context's heading or a track, and a track has one or more strips.

/** @import { Outline } from "./types.d.ts" */
/** @typedef {{ strip: number, layer: string, y: number, levels: number, pitch: number }} Band */
/** @typedef {{ context: number, track: number, y: number, height: number, bands: Band[] }} Row */

export const FRAMES = -1;
export const HEADING = -2;

const HEADING_HEIGHT = 26;
const LEAST_HEIGHT = 22;
const PADDING = 2;
/** The height of one level. @type {Record<string, number>} */
const PITCHES = { frames: 18, zones: 18, locks: 14, states: 9, samples: 7, marks: 10, counters: 44, allocations: 44 };
// With more contexts than this, those without zones begin folded.
const FEW_CONTEXTS = 4;

export class Layout {
  // The contexts and tracks that were folded or unfolded, as in `c3` and `t12`.
  /** @type {Set<string>} */ toggled = new Set();
  /** @type {number[]} */ pinned = [];
  filter = "";
  levels;
  height = 0;
  #outline;
  #contextOf;
  #trackOf;
  /** @type {string[] | undefined} */ #searched;
  // For each row that scrolls: its track or, for a heading, the complement of its context; and where it begins.
  /** @type {number[]} */ #rows = [];
  /** @type {number[]} */ #tops = [];

  /** @param {Outline} outline */
  constructor(outline) {
    this.#outline = outline;
    this.levels = [...outline.strips.levels];
    this.#contextOf = owners(outline.contexts.firstTrack, outline.tracks.name.length);
    this.#trackOf = owners(outline.tracks.firstStrip, this.levels.length);
  }

  /** @param {Pick<Row, "context" | "track">} row */
  isFolded({ context, track }) {
    if (track !== HEADING) return this.toggled.has(`t${track}`);
    const { hasZones } = this.#outline.contexts;
    const atFirst = !hasZones[context] && hasZones.length > FEW_CONTEXTS && hasZones[0];
    return !this.filter && atFirst !== this.toggled.has(`c${context}`);
  }

  /** @param {Pick<Row, "context" | "track">} row */
  toggle({ context, track }) {
    const key = track === HEADING ? `c${context}` : `t${track}`;
    if (!this.toggled.delete(key)) this.toggled.add(key);
  }

  // Call it after any change.
  arrange() {
    const pinned = new Set(this.pinned);
    const matches = this.#matcher();
    [this.#rows, this.#tops, this.height] = [[], [], 0];
    let [heading, isFolded] = [-1, false];
    this.#contextOf.forEach((context, track) => {
      if (pinned.has(track) || !matches(track)) return;
      if (context !== heading) {
        [heading, isFolded] = [context, this.isFolded({ context, track: HEADING })];
        this.#append(~context);
      }
      if (!isFolded) this.#append(track);
    });
  }

  // The frames and the pinned tracks, which stay at the top.
  get fixed() {
    let y = 0;
    return [...(this.#outline.medianFrame === null ? [] : [FRAMES]), ...this.pinned].map((track) => {
      const row = this.#trackRow(track, y);
      y += row.height;
      return row;
    });
  }

  /** The scrolling rows between two heights, moved down by `lift`. @param {number} top @param {number} bottom @param {number} lift */
  between(top, bottom, lift) {
    let [low, high] = [0, this.#tops.length];
    while (high - low > 1) {
      const middle = (low + high) >> 1;
      if (this.#tops[middle] <= top) low = middle;
      else high = middle;
    }
    const rows = [];
    for (let at = low; at < this.#tops.length && this.#tops[at] < bottom; at++) {
      rows.push(this.#row(this.#rows[at], this.#tops[at] + lift));
    }
    return rows;
  }

  /** The scrolling row of a strip, or its folded context's heading. @param {number} strip */
  rowOf(strip) {
    const track = this.#trackOf[strip];
    const at = [track, ~this.#contextOf[track]].map((row) => this.#rows.indexOf(row)).find((at) => at >= 0);
    return at === undefined ? undefined : this.#row(this.#rows[at], this.#tops[at]);
  }

  /** @param {number} strip */
  isFilteredOut(strip) {
    return !this.pinned.includes(this.#trackOf[strip]) && !this.#matcher()(this.#trackOf[strip]);
  }

  /** Unfolds what hides a strip. @param {number} strip */
  reveal(strip) {
    const track = this.#trackOf[strip];
    const context = this.#contextOf[track];
    for (const row of [
      { context, track: HEADING },
      { context, track },
    ])
      if (this.isFolded(row)) this.toggle(row);
  }

  /** The first row of a context. @param {string} name */
  topOf(name) {
    return this.#tops[this.#rows.indexOf(~this.#outline.contexts.name.indexOf(name))] ?? 0;
  }

  /** @param {number} row */
  #append(row) {
    this.#rows.push(row);
    this.#tops.push(this.height);
    this.height += this.#row(row, 0).height;
  }

  /** @param {number} row @param {number} y @returns {Row} */
  #row(row, y) {
    return row < 0 ? { context: ~row, track: HEADING, y, height: HEADING_HEIGHT, bands: [] } : this.#trackRow(row, y);
  }

  /** @param {number} track @param {number} y @returns {Row} */
  #trackRow(track, y) {
    const { firstStrip } = this.#outline.tracks;
    const [first, end] =
      track === FRAMES ? [FRAMES, 0] : [firstStrip[track], firstStrip[track + 1] ?? this.levels.length];
    const isFolded = this.toggled.size > 0 && this.toggled.has(`t${track}`);
    const bands = [];
    let bottom = y + PADDING;
    for (let strip = first; strip < end; strip++) {
      const layer = this.#outline.strips.layer[strip] ?? "frames";
      const levels = isFolded ? 1 : (this.levels[strip] ?? 1);
      const pitch = isFolded ? Math.min(PITCHES[layer], PITCHES.zones) : PITCHES[layer];
      bands.push({ strip, layer, y: bottom, levels, pitch });
      bottom += levels * pitch;
    }
    return { context: this.#contextOf[track], track, y, height: Math.max(bottom + PADDING - y, LEAST_HEIGHT), bands };
  }

  /** @returns {(track: number) => boolean} */
  #matcher() {
    const words = this.filter.toLowerCase().split(/\s+/).filter(Boolean);
    if (!words.length) return () => true;
    const { tracks, contexts } = this.#outline;
    this.#searched ??= tracks.name.map((name, at) =>
      `${name} ${tracks.id[at] ?? ""} ${contexts.name[this.#contextOf[at]]}`.toLowerCase(),
    );
    const searched = this.#searched ?? [];
    return (track) => words.every((word) => searched[track].includes(word));
  }
}

/** For each of `count` items, the group that it is in. @param {number[]} firsts @param {number} count */
function owners(firsts, count) {
  const groups = new Int32Array(count);
  firsts.forEach((first, group) => {
    groups.fill(group, first, firsts[group + 1]);
  });
  return groups;
}
