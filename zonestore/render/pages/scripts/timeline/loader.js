// Keeps the tiles of one run, and asks its source for those that a view lacks: one request at a time, for the latest view.

/** @import { Source, Tile } from "./types.d.ts" */
/** @typedef {{ strips: number[], since: number, until: number, shift: number, text: string }} View */

const MARGIN = 0.1;
const MOST_STRIPS_KEPT = 400;
const RETRY_MS = 200;

export class Loader {
  // Of a preparation that tiles wait for.
  /** @type {number | null} */ progress = null;
  isBusy = false;
  #source;
  #onTiles;
  #onError;
  /** For each strip the latest tile, after the widest if that is another. @type {Map<number, Tile[]>} */
  #kept = new Map();
  /** @type {View | undefined} */ #view;

  /** @param {Source} source @param {(tiles: Map<number, Tile>) => void} onTiles @param {(error: unknown) => void} onError */
  constructor(source, onTiles, onError) {
    [this.#source, this.#onTiles, this.#onError] = [source, onTiles, onError];
  }

  /** What there is to draw, the best last. @param {number} strip */
  tilesOf(strip) {
    const [view, tiles] = [this.#view, this.#kept.get(strip) ?? []];
    return view && tiles[1] && covers(tiles[1], view) ? tiles.slice(1) : tiles;
  }

  /** @param {View} view */
  async want(view) {
    this.#view = view;
    if (this.isBusy) return;
    this.isBusy = this.#lacking(view).length > 0;
    try {
      while (this.isBusy) await this.#load(this.#view);
    } catch (error) {
      this.isBusy = false;
      this.#onError(error);
    }
  }

  /** @param {View} view */
  async #load(view) {
    const margin = (view.until - view.since) * MARGIN;
    const [since, until] = [Math.floor(view.since - margin), Math.ceil(view.until + margin)];
    const strips = this.#lacking(view);
    if (strips.length) {
      const { tiles, progress } = await this.#source.tiles(strips, since, until, view.shift, view.text);
      if (this.#kept.size > MOST_STRIPS_KEPT) {
        for (const strip of this.#kept.keys()) if (!view.strips.includes(strip)) this.#kept.delete(strip);
      }
      for (const [strip, tile] of tiles) {
        const [widest] = this.#kept.get(strip) ?? [];
        this.#kept.set(
          strip,
          widest && widest.until - widest.since > tile.until - tile.since ? [widest, tile] : [tile],
        );
        if (progress === null) tile.text = view.text;
      }
      this.progress = progress;
      this.isBusy = this.#lacking(this.#view ?? view).length > 0;
      this.#onTiles(tiles);
      if (progress !== null) await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    } else {
      [this.isBusy, this.progress] = [false, null];
      this.#onTiles(new Map());
    }
  }

  /** @param {View} view */
  #lacking(view) {
    return view.strips.filter((strip) => {
      const tile = this.#kept.get(strip)?.at(-1);
      const isFine = tile && (tile.shift === view.shift || tile.until === Number.POSITIVE_INFINITY);
      return !(isFine && covers(tile, view) && tile.text === view.text);
    });
  }
}

/** @param {Tile} tile @param {View} view */
function covers(tile, view) {
  return tile.since <= view.since && view.until <= tile.until;
}
