// The span of time that a timeline shows.

const SHORTEST = 20;
const MARGIN = 0.06;

export class Viewport {
  since = 0;
  span = 1;
  width = 1;
  #longest;
  #onChange;

  /** @param {number} whole The length of the trace. @param {() => void} onChange */
  constructor(whole, onChange) {
    this.#longest = Math.max(whole * 1000, 1e12);
    this.#onChange = onChange;
  }

  get until() {
    return this.since + this.span;
  }

  // The power of two that is nearest to a pixel's length.
  get shift() {
    return Math.min(Math.max(Math.round(Math.log2(this.span / this.width)), 0), 61);
  }

  /** @param {number} time */
  x(time) {
    return ((time - this.since) / this.span) * this.width;
  }

  /** @param {number} x */
  time(x) {
    return this.since + (x / this.width) * this.span;
  }

  /** @param {number} since @param {number} until */
  show(since, until) {
    this.span = Math.max(until - since, SHORTEST);
    this.since = since - (this.span - (until - since)) / 2;
    this.#onChange();
  }

  /** @param {number} since @param {number} until */
  fit(since, until) {
    this.show(since - (until - since) * MARGIN, until + (until - since) * MARGIN);
  }

  /** @param {number} pixels */
  pan(pixels) {
    this.since = this.time(pixels);
    this.#onChange();
  }

  /** Keeps the time at `x` in its place. @param {number} factor @param {number} x */
  zoom(factor, x) {
    const time = this.time(x);
    this.span = Math.min(Math.max(this.span * factor, SHORTEST), Math.max(this.#longest, this.span));
    this.since = time - (x / this.width) * this.span;
    this.#onChange();
  }
}
