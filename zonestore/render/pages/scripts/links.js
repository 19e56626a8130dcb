// The ways in which the report's views lead to its timeline.

import { required } from "zonestore/dom.js";
import { fullName } from "zonestore/page.js";
import { hideTooltip } from "zonestore/tooltip.js";
import { isCalled } from "zonestore/zone_index.js";

/** @import { Timeline } from "./timeline/timeline.js" */
/** @import { Range, Source } from "./timeline/types.d.ts" */
/** @import { Lane, Sought, Stretch, ZoneIndex } from "./zone_index.js" */

/**
 * @param {{ timeline: Timeline, source: Source, zones: ZoneIndex }} whole
 * @param {ZoneIndex} chosen The zones of the chosen contexts.
 */
export function linksTo({ timeline, source, zones }, chosen) {
  /** @param {Range | null} range @param {string} search */
  const go = async (range, search = "") => {
    timeline.find(search);
    // A search first goes to its first match, which may be of a longer name.
    if (search) await new Promise((resume) => setTimeout(resume));
    if (range) timeline.showRange(range);
    hideTooltip();
    required("#timeline").scrollIntoView();
    timeline.element.focus({ preventScroll: true });
  };
  /** Chooses a zone, and shows it or `during` with some room around. @param {Sought} sought @param {string} [search] */
  const toLongest = async (sought, search) => {
    // The zones that launch a GPU's work are in another context.
    const found = chosen.longest(sought) ?? zones.longest(sought);
    if (!found) return go(sought.during ? rangeOf(sought.during) : null, search);
    const { strip, tile } = found.lane;
    const own = { offset_ns: tile.start[found.at], duration_ns: tile.duration[found.at] };
    const { since, until } = rangeOf(sought.during ?? own);
    const room = Math.ceil(Math.min(until - since, source.outline.until - source.outline.since - (until - since)) / 2);
    const zone = await source.pick(strip, tile, found.at);
    await go({ since: since - Math.max(room, 0), until: until + Math.max(room, 0) }, search);
    timeline.showRow(zone);
  };
  /** @param {number} context @param {number} track @returns {(lane: Lane) => boolean} */
  const onTrack = (context, track) => (lane) => isCalled(lane.context, context) && isCalled(lane.title, track);
  return {
    /** @param {number} context @param {Stretch} [during] */
    async toContext(context, during) {
      await go(during ? rangeOf(during) : null);
      timeline.scrollTo(fullName(context));
    },
    /** @param {Stretch & { number?: number }} stretch A frame, if it has a number. */
    toStretch: (stretch) => go({ ...rangeOf(stretch), frame: stretch.number }),
    /** Marks a name's zones, and goes to the longest. @param {{ kind: string, name: number, during?: Stretch }} row */
    toName: ({ kind, name, during }) => toLongest({ kind, name, during }, fullName(name)),
    /** @param {number} context @param {number} track */
    toTrack: (context, track) => toLongest({ on: onTrack(context, track) }),
    /** @param {number} track Its position in the timeline. @param {Stretch} during */
    toTrackDuring: (track, during) => toLongest({ on: (lane) => lane.track === track, during }),
    /** @param {Stretch & { kind: string, name: number, context: number, track: number }} zone */
    toZone: ({ kind, name, context, track, ...during }) =>
      toLongest({ kind, name, during, on: onTrack(context, track) }),
  };
}

/** @param {Stretch} stretch */
function rangeOf({ offset_ns, duration_ns }) {
  return { since: offset_ns, until: offset_ns + duration_ns };
}
