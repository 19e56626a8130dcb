// What each thread and stream did during a frame.

import { badge, h, remark } from "zonestore/dom.js";
import { nameCell } from "zonestore/page.js";
import { numbers, Table, texts } from "zonestore/table.js";
import { change, duration } from "zonestore/units.js";

/** @import { Stretch, ZoneIndex } from "./zone_index.js" */

const NAMES_A_THREAD = 3;

/** @param {Stretch} frame @param {Stretch} median @param {ZoneIndex} zones */
export function threadsView(frame, median, zones, links) {
  if (!zones.hasAll(frame))
    return remark("The trace is too large for the page to have this frame's zones. “zonestore view” has all.");
  const usual = zones.hasAll(median) && new Map(zones.doings(median).map((row) => [row.track, row.work_ns]));
  const rows = zones.doings(frame).map((row) => {
    const usual_ns = usual ? (usual.get(row.track) ?? 0) : null;
    return { ...row, usual_ns, delta_ns: usual_ns === null ? null : row.work_ns - usual_ns };
  });
  const isOneContext = rows.every((row) => row.context === rows[0].context);
  const text = (/** @type {string} */ title) => h("span.name", { title }, h("span", {}, title));
  const thread = (row) => [
    h("span.named", {}, badge(row.kind), text(row.title)),
    !isOneContext && h("div.status", {}, text(row.context)),
  ];
  const names = (row) =>
    row.names
      .slice(0, NAMES_A_THREAD)
      .map(([name, ns]) => h("span.named", {}, h("span.time-of", {}, duration(ns)), nameCell(name)));
  const columns = [
    texts("Thread or stream", (row) => `${row.context} ${row.title}`, thread, "wide"),
    numbers("Work", "work_ns", duration, (row) => row.kind),
    texts("Most self time in", (row) => String(row.names[0][1]), names, "wide.wider"),
    ...(usual ? [numbers("In the median frame", "usual_ns", duration), numbers("Change", "delta_ns", change)] : []),
    ...(rows.some((row) => row.other_ns) ? [numbers("Not work", "other_ns", duration)] : []),
  ];
  const onOpen = (row) => links.toTrackDuring(row.track, frame);
  return h("div.threads", {}, new Table("What each thread did", columns, rows, { sortedBy: "Work", onOpen }).element);
}
