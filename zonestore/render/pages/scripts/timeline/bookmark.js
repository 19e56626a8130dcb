// Keeps the address in step with a timeline, so that each change that has rested is one step for Back.

import { recall, remember } from "zonestore/address.js";

/** @import { Pane } from "./pane.js" */
/** @import { Range } from "./types.d.ts" */
/** @typedef {{ since: number, until: number, search: string, filter: string }} Shared What holds for both runs. */

const REST_MS = 300;

export class Bookmark {
  #panes;
  #shared;
  #timer = 0;
  #turn = 0;
  // What the address was last told, apart from how far the rows are scrolled. Null while the address is being followed.
  /** @type {string | null} */ #written = null;

  /** @param {Pane[]} panes @param {() => Shared} shared */
  constructor(panes, shared) {
    [this.#panes, this.#shared] = [panes, shared];
  }

  changed() {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#written !== null && this.#write(), REST_MS);
  }

  /** @param {(state: ReturnType<typeof recalled>) => Promise<unknown>} show */
  async follow(show) {
    const turn = ++this.#turn;
    this.#written = null;
    await show(recalled(this.#panes.length));
    if (turn === this.#turn) this.#write();
  }

  #write() {
    const { since, until, ...texts } = this.#shared();
    const rows = this.#panes.flatMap(({ layout, chosen, range, path }, at) => [
      [`rows${at}`, [...layout.toggled].join("_")],
      [`pinned${at}`, layout.pinned.join("_")],
      [`chosen${at}`, chosen && `${chosen.layer}_${chosen.id}`],
      [`range${at}`, range && rangeText(range)],
      [`path${at}`, path && rangeText(path.range)],
    ]);
    const time = `${Math.round(since)}_${Math.round(until)}`;
    const state = { time, ...texts, aligned: this.#panes[1]?.offset, ...Object.fromEntries(rows) };
    const tops = this.#panes.map(({ top }, at) => [`top${at}`, Math.round(top) || null]);
    // Completing an address is no step, or Back could never get past it.
    const isStep = this.#written !== null && this.#written !== JSON.stringify(state);
    this.#written = JSON.stringify(state);
    remember({ ...state, ...Object.fromEntries(tops) }, isStep);
  }
}

/** @param {number} runs */
function recalled(runs) {
  const parts = (/** @type {string} */ key) => recall(key)?.split("_").filter(Boolean) ?? [];
  const numbers = (/** @type {string} */ key) => parts(key).map(Number).filter(Number.isFinite);
  const [since, until] = numbers("time");
  const panes = Array.from({ length: runs }, (_, at) => {
    const [layer, id] = parts(`chosen${at}`);
    return {
      toggled: new Set(parts(`rows${at}`)),
      pinned: numbers(`pinned${at}`),
      chosen: id ? { layer, id: Number(id) } : null,
      range: rangeOf(numbers(`range${at}`)),
      path: rangeOf(numbers(`path${at}`)),
      top: numbers(`top${at}`)[0] ?? 0,
    };
  });
  const [search, filter] = [recall("search") ?? "", recall("filter") ?? ""];
  return { since, until, search, filter, aligned: numbers("aligned").at(0), panes };
}

/** @param {Range} range */
function rangeText({ since, until, frame }) {
  return [since, until, frame].join("_");
}

/** @param {number[]} numbers @returns {Range | null} */
function rangeOf([since, until, frame]) {
  return until > since ? { since, until, frame } : null;
}
