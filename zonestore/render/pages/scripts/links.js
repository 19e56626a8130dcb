// The ways in which the report's views lead to its timeline.

import { required } from "zonestore/dom.js";
import { fullName } from "zonestore/page.js";
import { hideTooltip } from "zonestore/tooltip.js";
import { isCalled } from "zonestore/zone_index.js";

/** @import { Timeline } from "./timeline/timeline.js" */
/** @import { Source } from "./timeline/types.d.ts" */
/** @import { Sought, Stretch, ZoneIndex } from "./zone_index.js" */

/** @param {Timeline} timeline @param {Source} source @param {ZoneIndex} zones Those of the chosen contexts. @param {ZoneIndex} all */
export function linksTo(timeline, source, zones, all) {
  const arrive = () => {
    hideTooltip();
    required("#timeline").scrollIntoView();
    timeline.element.focus({ preventScroll: true });
  };
  const toRange = (
    /** @type {number} */ since,
    /** @type {number} */ duration,
    /** @type {number | undefined} */ frame = undefined,
  ) => {
    timeline.showRange({ frame, since, until: since + duration });
    arrive();
  };
  /** Chooses a zone and shows it with its surroundings, or shows `during`. @param {Sought} sought */
  const toLongest = async (sought) => {
    // The zones that launch a GPU's work are in another context.
    const found = zones.longest(sought) ?? all.longest(sought);
    const { during } = sought;
    if (!found) return during ? toRange(during.offset_ns, during.duration_ns) : arrive();
    const [{ strip, tile }, at] = [found.lane, found.at];
    const zone = await source.pick(strip, tile, at);
    const { since, until } = source.outline;
    const [start, end] = during
      ? [during.offset_ns, during.offset_ns + during.duration_ns]
      : [tile.start[at], tile.start[at] + tile.duration[at]];
    const room = (end - start) / 2;
    const [from, to] = [Math.max(start - room, Math.min(since, start)), Math.min(end + room, Math.max(until, end))];
    toRange(from, to - from);
    timeline.showRow(zone);
  };
  return {
    /** @param {number} context */
    toContext(context) {
      timeline.scrollTo(fullName(context));
      arrive();
    },
    /** @param {number} since @param {number} duration @param {number} [context] */
    toRange(since, duration, context) {
      toRange(since, duration);
      if (context !== undefined) timeline.scrollTo(fullName(context));
    },
    /** @param {Stretch & { number: number }} frame */
    toFrame: (frame) => toRange(frame.offset_ns, frame.duration_ns, frame.number),
    /** Marks a name's zones, and goes to the longest. @param {{ kind: string, name: number, during?: Stretch }} row */
    async toName({ kind, name, during }) {
      timeline.find(fullName(name));
      // The search first goes to its first match, which may be of a longer name.
      await new Promise((resume) => setTimeout(resume));
      await toLongest({ kind, name, during });
    },
    /** @param {number} context @param {number} track */
    toTrack: (context, track) =>
      toLongest({ on: (lane) => isCalled(lane.context, context) && isCalled(lane.title, track) }),
    /** @param {number} track Its position in the timeline. @param {Stretch} during */
    toTrackDuring: (track, during) => toLongest({ on: (lane) => lane.track === track, during }),
    /** @param {Stretch & { kind: string, name: number, context: number, track: number }} zone */
    toZone: ({ kind, name, context, track, ...during }) =>
      toLongest({ kind, name, during, on: (lane) => isCalled(lane.context, context) && isCalled(lane.title, track) }),
  };
}
