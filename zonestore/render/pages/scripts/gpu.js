// How busy each GPU is, who launches its work, and what the host does while it is idle.

import { h, legend, remark } from "zonestore/dom.js";
import { fullName, nameCell } from "zonestore/page.js";
import { nameColumn, numbers, Table, texts } from "zonestore/table.js";
import { count, duration, NO_VALUE, percent } from "zonestore/units.js";

// Rows with these names lead to the GPU itself.
const NO_ZONES = ["(no zone)", "(no launcher)", "(filtered out)"];

export function gpuView(usage, links) {
  if (!usage?.contexts.length && !usage?.devices.length) return null;
  // A page has devices only where some contexts share one.
  const shared = usage.devices.length > 0;
  const meter = {
    title: "Busy share of the span",
    style: "meters",
    numeric: true,
    value: (row) => row.busy_ns / (row.span_ns || 1),
    cell: (row) => {
      const busy = h("i.gpu");
      busy.style.flexGrow = row.busy_ns;
      const idle = h("i");
      idle.style.flexGrow = row.span_ns - row.busy_ns;
      return h("span.metered", {}, h("span.meter", {}, busy, idle), h("span.number", {}, percent(meter.value(row))));
    },
  };
  const times = ["Span", "Busy", "Idle"].map((title) => numbers(title, `${title.toLowerCase()}_ns`, duration));
  const activities = ["Compute", "Communication", "Memory"]
    .map((title) => numbers(title, `${title.toLowerCase()}_ns`, duration))
    .filter((column) => usage.contexts.some(column.value));
  const toHost = (name) =>
    NO_ZONES.includes(fullName(name)) ? links.toContext(usage.contexts[0].name) : links.toName({ kind: "cpu", name });
  const places = links && {
    devices: (row) => links.toContext(usage.contexts.find((context) => context.device === row.name)?.name ?? row.name),
    contexts: (row) => links.toContext(row.name),
    tracks: (row) => links.toTrack(row.context, row.name),
    launchers: (row) => toHost(row.name),
    gaps: (row) => toHost(row.host_zone),
  };
  const table = (key, title, columns, sortedBy) =>
    usage[key].length > 0 &&
    h(
      `div.gpu-${key}`,
      {},
      h("h4", {}, title, title === "Devices" && legend(["gpu", "Busy"], ["idle", "Idle"])),
      new Table(title, columns.filter(Boolean), usage[key], { sortedBy, onOpen: places?.[key] }).element,
      usage.left_out[key] > 0 &&
        remark(`Left out: the smallest ${count(usage.left_out[key])}. “zonestore gpu” lists all.`),
    );
  const devices = [
    nameColumn("GPU", "name"),
    usage.devices.some((row) => row.host !== null) && nameColumn("Host", "host"),
    numbers("Contexts", "contexts", count),
    ...times,
    meter,
  ];
  const owners = shared ? [nameColumn("Context", "name"), nameColumn("GPU", "device")] : [nameColumn("GPU", "name")];
  const streams = [
    usage.contexts.length > 1 && nameColumn(shared ? "Context" : "GPU", "context"),
    nameColumn("Stream", "name"),
    ...times,
    ...["Host wait", "Kernel wait", "Other wait"]
      .map((title) => numbers(title, `${title.toLowerCase().replace(" ", "_")}_ns`, duration))
      .filter((column) => usage.tracks.some((row) => column.value(row) !== null)),
    meter,
  ];
  const launchers = [
    nameColumn("Name", "name"),
    numbers("Launched", "zones", count),
    numbers("GPU time", "gpu_ns", duration, () => "gpu"),
  ];
  const gaps = [
    nameColumn("Host zone", "host_zone"),
    numbers("GPU idle", "idle_ns", duration, () => "plain"),
    numbers("Share", "idle_ns", (ns) => percent(ns / usage.idle_ns)),
    usage.gaps.some((row) => row.call !== null) &&
      texts("Of which", (row) => (row.call === null ? "" : fullName(row.call)), callCell, "wide"),
  ];
  return [
    usage.suspects.map(({ count: zones, problem, counted }) =>
      h(
        "p.banner.worse",
        {},
        `Impossible times: ${count(zones)} GPU zones ${problem}. They are ${counted ? "counted as they stand" : "left out here"}.`,
      ),
    ),
    table("devices", "Devices", devices, "Busy"),
    table("contexts", shared ? "Contexts" : "Devices", [...owners, ...activities, ...times, meter], "Busy"),
    table("tracks", "Streams", streams, "Busy"),
    h(
      "div.thirds",
      {},
      table("launchers", "Who launches the work", launchers, "GPU time"),
      table("gaps", "What the host does while the GPU is idle", gaps, "GPU idle"),
    ),
  ];
}

function callCell({ call, call_ns }) {
  return call === null ? NO_VALUE : h("span.named", {}, `${duration(call_ns)} in `, nameCell(call));
}
