// A source that asks `zonestore view`.

import { addNames } from "zonestore/page.js";

/** @import { Outline, Source, Tile } from "./types.d.ts" */

const COLUMNS = ["start", "duration", "level", "count", "label"];

/** @param {Outline} outline @param {number} run @returns {Source} */
export function servedSource(outline, run) {
  const token = new URLSearchParams(location.search).get("token");
  const address = (/** @type {string} */ route, /** @type {object} */ values) => {
    // Large times would otherwise be written with an exponent.
    const texts = Object.entries({ ...values, token }).map(([key, value]) => [
      key,
      String(Number.isInteger(value) ? BigInt(Number(value)) : value),
    ]);
    return `${run}/${route}?${new URLSearchParams(texts)}`;
  };
  const ask = async (/** @type {string} */ route, /** @type {object} */ values) => {
    const response = await fetch(address(route, values)).catch(() => null);
    if (!response || response.status === 403) throw new Error("The server has stopped. Start zonestore view again.");
    if (!response.ok) throw new Error(await response.text());
    return response;
  };
  const json = async (/** @type {string} */ route, /** @type {object} */ values) => (await ask(route, values)).json();
  return {
    outline,
    async tiles(strips, since, until, shift, text) {
      const data = await (await ask("tiles", { strips, since, until, shift, text })).arrayBuffer();
      return unpacked(data, { since, until, shift });
    },
    pick: (strip, { labels, label, start, duration }, at) =>
      json("pick", { strip, path: labels[label[at]].path, start: start[at], duration: duration[at] }),
    describe: (ref) => json("describe", ref),
    standing: (ref) => json("standing", ref),
    count: (text) => json("count", { text }),
    next: (text, start, backwards, after) =>
      json("next", { text, start, backwards: Number(backwards), ...(after && { layer: after.layer, id: after.id }) }),
    async summarise(since, until) {
      const summary = await json("summarise", { since, until });
      const first = addNames(summary.names);
      for (const row of summary.rows) row.name += first;
      for (const tree of summary.trees) tree.name = tree.name.map((/** @type {number} */ name) => name + first);
      return summary;
    },
    async path(range) {
      const { since, until, frame } = range;
      const path = await json("path", { since, until, ...(frame !== undefined && { frame }) });
      const first = addNames(path.names);
      for (const row of path.rows) row.name += first;
      return { ...path, range };
    },
    counterpart: (of) => json("counterpart", of),
    saved: (since, until, format) => address("save", { since, until, format }),
  };
}

/** See viewer/tiles.py. @param {ArrayBuffer} data @param {Pick<Tile, "since" | "until" | "shift">} span */
function unpacked(data, span) {
  const [length] = new Float64Array(data, 0, 1);
  const {
    tiles: heads,
    labels,
    grid,
    progress,
  } = JSON.parse(new TextDecoder().decode(new Uint8Array(data, 8, length)));
  /** @type {Map<number, Tile>} */
  const tiles = new Map();
  let offset = 8 + length;
  for (const { strip, size, levels, isMatch, hasValues } of heads) {
    const column = () => {
      offset += 8 * size;
      return new Float64Array(data, offset - 8 * size, size);
    };
    const columns = Object.fromEntries(COLUMNS.map((name) => [name, column()]));
    const values = hasValues ? [column(), column(), column()] : undefined;
    const tile = /** @type {Tile} */ ({ ...span, ...columns, grid, levels, labels, values });
    if (isMatch) Object.assign(tiles.get(strip) ?? {}, { matches: tile });
    else tiles.set(strip, tile);
  }
  return { tiles, progress };
}
