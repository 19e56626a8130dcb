// The colours of zones, as pixels of an image. All are light enough for dark text, in either theme.

/** @import { Label } from "./types.d.ts" */

const LITTLE_ENDIAN_OPAQUE = 0xff000000;
const SLOW_IN_MEDIANS = 1.25;
// The change in a name's mean that has the full colour, and the least that has any.
const [STRONGEST_CHANGE, WEAKEST_CHANGE] = [1.5, 1.03];

/** @param {number} rgb As in CSS. */
function pixel(rgb) {
  return (LITTLE_ENDIAN_OPAQUE | ((rgb & 0xff) << 16) | (rgb & 0xff00) | (rgb >> 16)) >>> 0;
}

/** @param {number} from @param {number} to @param {number} share */
export function mixed(from, to, share) {
  const channel = (/** @type {number} */ shift) =>
    (((from >>> shift) & 0xff) * (1 - share) + ((to >>> shift) & 0xff) * share) << shift;
  return (channel(0) | channel(8) | channel(16) | channel(24)) >>> 0;
}

/** @param {number} colour */
export function faded(colour) {
  return ((colour & 0xffffff) | 0x50000000) >>> 0;
}

const NAMES = [
  0x7fb8e6, 0xf2b56b, 0x8fd1a8, 0xe9a0b8, 0xb7a6e8, 0xe6d273, 0x7dd0d6, 0xf0a188, 0xb4d57f, 0xa0b0f0, 0xdcaee0,
  0xd3b794,
].map(pixel);
export const [PLAIN, MATCH, EDGE] = [0xc3cad4, 0xffd21f, 0x1b2029].map(pixel);
const [WORSE, BETTER, MARK, SAMPLE] = [0xf08a4b, 0x5cb3ee, 0xa259c4, 0x5b8fd0].map(pixel);
/** @type {Record<string, number>} */
const STATES = {
  running: pixel(0x2f9e66),
  runnable: pixel(0xb5cf4e),
  sleeping: faded(PLAIN),
  blocked: pixel(0xe07030),
};

/** @param {Label} label @param {string} layer */
export function colourOf(label, layer) {
  if (layer === "states") return STATES[label.name] ?? PLAIN;
  if (layer === "marks") return MARK;
  if (layer === "samples") return label.isWork ? SAMPLE : PLAIN;
  if (label.ratio === undefined) return mixed(NAMES[label.hue % NAMES.length], PLAIN, label.isWork ? 0 : 0.65);
  const change = Math.abs(Math.log(label.ratio));
  const strength = change < Math.log(WEAKEST_CHANGE) ? 0 : Math.min(0.2 + change / Math.log(STRONGEST_CHANGE), 1);
  return mixed(PLAIN, label.ratio > 1 ? WORSE : BETTER, strength);
}

/** @param {number} duration @param {number} median */
export function colourOfFrame(duration, median) {
  return duration > SLOW_IN_MEDIANS * median ? WORSE : PLAIN;
}
