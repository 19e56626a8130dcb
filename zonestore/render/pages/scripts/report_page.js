// The report: every view, for the scope that the selector names.

import { activityView } from "zonestore/activity.js";
import { follow, recall } from "zonestore/address.js";
import { figures, fill, h, remark, required, showSection } from "zonestore/dom.js";
import { flameView } from "zonestore/flame.js";
import { framesView } from "zonestore/frames.js";
import { gpuView } from "zonestore/gpu.js";
import { linksTo } from "zonestore/links.js";
import { fullName, shortName, start } from "zonestore/page.js";
import { ranksView } from "zonestore/ranks.js";
import { CarriedSource } from "zonestore/timeline/carried.js";
import { Timeline } from "zonestore/timeline/timeline.js";
import { count, counted, duration } from "zonestore/units.js";
import { ZoneIndex } from "zonestore/zone_index.js";
import { NAME_KEYS, zonesView } from "zonestore/zones.js";

function scopeLabel({ kind, context }) {
  if (context !== null) return shortName(context);
  return kind ? `All ${kind.toUpperCase()} contexts` : "All contexts";
}

function summaryView(scope, report) {
  const pairs = [
    scope.kind !== "gpu" && ["CPU zones", count(scope.zones.cpu)],
    scope.kind !== "cpu" && ["GPU zones", count(scope.zones.gpu)],
    scope.context === null && ["Contexts", count(scope.contexts)],
    ["Tracks", count(scope.tracks)],
    scope.span_ns > 0 && ["Span of the work", duration(scope.span_ns)],
  ];
  const more = counted(report.contexts_left_out, "smaller context");
  return [
    figures(pairs.filter(Boolean)),
    report.contexts_left_out > 0 &&
      remark(`The selector leaves out ${more}. They count in “All”, and --context makes a report of any.`),
  ];
}

async function showTimeline({ timeline: carried }) {
  const source = carried && new CarriedSource(carried);
  const timeline = source && new Timeline([source]);
  showSection("timeline", timeline && [timeline.element, carried.remarks.map(remark)]);
  if (!timeline) return null;
  timeline.start(timeline.element);
  return { timeline, source, zones: await ZoneIndex.of(carried, source) };
}

function addressOf({ kind, context }) {
  return context === null ? { kind, context } : { kind: null, context: fullName(context) };
}

start(async (report) => {
  const isNew = recall("time") === null;
  const shown = await showTimeline(report);
  const states = { zones: {}, flame: {} };
  const selector = required("#context", HTMLSelectElement);
  const show = () => {
    const isNamed = (scope) => Object.entries(addressOf(scope)).every(([key, value]) => recall(key) === value);
    const scope = report.scopes.find(isNamed) ?? report.scopes[0];
    selector.value = report.scopes.indexOf(scope);
    const covers = ({ kind, name }) =>
      scope.context === null ? !scope.kind || kind === scope.kind : name === scope.context;
    const groups = scope.groups.map((at) => report.groups[at]);
    const zones = shown?.zones.within(scope) ?? null;
    const links = shown && zones && linksTo(shown, zones);
    fill(required("#summary"), summaryView(scope, report));
    showSection("zones", zonesView(groups, report.axis, states.zones, links));
    showSection("flame", scope.trees.length > 0 && flameView(scope.trees, states.flame));
    showSection("frames", framesView(scope.frames, zones, links));
    showSection("activity", activityView(report.activity.filter(covers), report.activity_axis, links));
    showSection("gpu", gpuView(scope.gpu, links));
    showSection("ranks", ranksView(report.ranks, scope, links));
  };
  const scrollToContext = () => {
    const context = recall("context");
    if (context !== null) shown?.timeline.scrollTo(context);
  };
  const options = report.scopes.map((scope, value) => ({ scope, element: h("option", { value }, scopeLabel(scope)) }));
  const ofKind = (kind) => options.filter(({ scope }) => scope.kind === kind).map(({ element }) => element);
  const groups = ["cpu", "gpu"].map(
    (kind) => ofKind(kind).length > 0 && h("optgroup", { label: kind.toUpperCase() }, ofKind(kind)),
  );
  fill(selector, ofKind(null), groups);
  const choose = follow(["kind", "context", "frame", ...NAME_KEYS], show);
  selector.addEventListener("change", () => {
    choose(addressOf(report.scopes[selector.value]));
    scrollToContext();
  });
  // Otherwise the address says how far the timeline is scrolled.
  if (isNew) scrollToContext();
});
