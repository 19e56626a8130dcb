// The report: every view, for the scope that the selector names.

import { activityView } from "zonestore/activity.js";
import { figures, fill, h, remark, showSection } from "zonestore/dom.js";
import { flameView } from "zonestore/flame.js";
import { framesView } from "zonestore/frames.js";
import { gpuView } from "zonestore/gpu.js";
import { fullName, shortName, start } from "zonestore/page.js";
import { ranksView } from "zonestore/ranks.js";
import { CarriedSource } from "zonestore/timeline/carried.js";
import { Timeline } from "zonestore/timeline/timeline.js";
import { count, counted, duration } from "zonestore/units.js";
import { zonesView } from "zonestore/zones.js";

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
    report.axis.length_ns > 0 && ["Span of the work", duration(report.axis.length_ns)],
  ];
  const more = counted(report.contexts_left_out, "smaller context");
  return [
    figures(pairs.filter(Boolean)),
    report.contexts_left_out > 0 &&
      remark(`The selector leaves out ${more}. They count in “All”, and --context makes a report of any.`),
  ];
}

// Draws the timeline, and returns the ways in which other views lead to it.
function showTimeline(carried) {
  const source = carried && new CarriedSource(carried);
  const timeline = source && new Timeline([source]);
  showSection("timeline", timeline && [timeline.element, carried.remarks.map(remark)]);
  if (!timeline) return null;
  timeline.start(timeline.element);
  const leading =
    (go) =>
    (...place) => {
      go(...place);
      document.getElementById("timeline").scrollIntoView();
      timeline.element.focus({ preventScroll: true });
    };
  return {
    toContext: (name) => timeline.scrollTo(fullName(name)),
    toName: leading((name) => timeline.find(fullName(name))),
    toFrame: leading((frame, since, duration) => timeline.showRange({ frame, since, until: since + duration })),
    toZone: leading((since, duration) => {
      const zone = source.zoneAt(since, duration);
      if (zone) timeline.showRow(zone);
      else timeline.showRange({ since, until: since + duration });
    }),
  };
}

start((report) => {
  const links = showTimeline(report.timeline);
  const states = { zones: {}, flame: {} };
  const show = (scope) => {
    const covers = ({ kind, name }) =>
      scope.context === null ? !scope.kind || kind === scope.kind : name === scope.context;
    const groups = scope.groups.map((at) => report.groups[at]);
    if (scope.context !== null) links?.toContext(scope.context);
    fill(document.getElementById("summary"), summaryView(scope, report));
    showSection("zones", zonesView(groups, report.axis, states.zones));
    showSection("flame", scope.trees.length > 0 && flameView(scope.trees, states.flame));
    showSection("frames", framesView(scope.frames));
    showSection("activity", activityView(report.activity.filter(covers), report.activity_axis));
    showSection("gpu", gpuView(scope.gpu));
    showSection("ranks", ranksView(report.ranks, scope));
  };
  const options = report.scopes.map((scope, value) => ({ scope, element: h("option", { value }, scopeLabel(scope)) }));
  const ofKind = (kind) => options.filter(({ scope }) => scope.kind === kind).map(({ element }) => element);
  const groups = ["cpu", "gpu"].map(
    (kind) => ofKind(kind).length > 0 && h("optgroup", { label: kind.toUpperCase() }, ofKind(kind)),
  );
  const selector = fill(document.getElementById("context"), ofKind(null), groups);
  selector.addEventListener("change", () => show(report.scopes[selector.value]));
  show(report.scopes[0]);
});
