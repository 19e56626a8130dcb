"""Finds the inputs that hold a recording which another input holds too, so that it is read once.

A conversion repeats the contexts of its inputs, whole or in part, and a profiler may write one run in several formats.
Otherwise two captures are never taken for one, however alike: ranks and reruns can be.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice
from pathlib import PurePath

from zonestore.formats import unpacking
from zonestore.inputs import fingerprints
from zonestore.inputs.files import identity
from zonestore.inputs.fingerprints import Fingerprint
from zonestore.inputs.recordings import Recording
from zonestore.model.stamps import have_same_inputs, stamp_of
from zonestore.query.dataset import Dataset, PartHandle
from zonestore.runtime.notes import note


@dataclass(eq=False)
class _Input:
    number: int
    handle: PartHandle
    recording: Recording
    dataset: Dataset

    @property
    def stamp(self) -> str | None:
        return self.handle.metadata.stamp

    @property
    def format(self) -> str:
        return self.handle.metadata.format

    @cached_property
    def producers(self) -> set[str]:
        return {context.producer for context in self.handle.contexts if context.producer}

    @cached_property
    def context_names(self) -> set[str]:
        """Those with zones. An output that has only counters goes by the contexts of those."""
        names = {context.name for context in self.handle.contexts}
        return names or next(self.dataset.each(fingerprints.context_names, among=[self.number]))

    @property
    def is_report(self) -> bool:
        """A profiler's table lists some of what its other files hold."""
        return self.format == "table" and self.stamp is None and bool(self.producers)

    @property
    def has_several_outputs(self) -> bool:
        return self.recording.has_several_outputs or self.is_report

    @cached_property
    def path(self) -> PurePath:
        return PurePath(self.recording.name)

    @cached_property
    def stem(self) -> PurePath:
        """The path without the suffixes of its format and its compression."""
        return (self.path.with_suffix("") if self.path.suffix in unpacking.SUFFIXES else self.path).with_suffix("")

    @cached_property
    def is_for_perfetto(self) -> bool:
        """JAX writes its JSON a second time, under one name whatever the host."""
        return self.format == "xla" and self.stem.name == "perfetto_trace"

    @cached_property
    def stamp_of_its_conversions(self) -> str:
        places = [identity(file.place) for file in self.recording.files]
        return stamp_of(places, places)

    @cached_property
    def may_be_moved(self) -> bool:
        """Whether its times may not be those of its source: Tracy starts at 0, and a merge aligns clocks."""
        contexts = self.handle.contexts
        merged = len({(context.recording, context.rank) for context in contexts}) > 1
        return self.stamp is not None and (self.format == "tracy" or merged)


@dataclass(eq=False)
class _InputContext:
    input: _Input
    id: int
    name: str
    rank: int | None
    epoch_ns: int | None
    source: str
    fingerprint: Fingerprint


def repeats(dataset: Dataset, recordings: Sequence[Recording]) -> dict[int, str]:
    """By the number of each part that is to be left out, the name of one that stands for it."""
    inputs = [
        _Input(number, handle, own, dataset)
        for number, (handle, own) in enumerate(zip(dataset.handles, recordings, strict=True))
    ]
    are_captures = not any(one.stamp is not None or one.has_several_outputs or one.is_for_perfetto for one in inputs)
    if are_captures and len({one.stem for one in inputs}) == len(inputs):
        return {}
    contexts = dict(zip(inputs, map(_contexts, inputs, dataset.map(fingerprints.of_contexts)), strict=True))
    by_name: defaultdict[tuple[bool, str], defaultdict[int | None, list[_InputContext]]] = defaultdict(
        lambda: defaultdict(list)
    )
    for context in (context for own in contexts.values() for context in own):
        by_name[context.fingerprint.on_gpu, context.name][context.rank].append(context)

    def namesakes(context: _InputContext) -> Iterator[_InputContext]:
        ranks = by_name[context.fingerprint.on_gpu, context.name]
        for rank in list(ranks) if context.rank is None else (context.rank, None):
            yield from (other for other in ranks.get(rank, ()) if other.input is not context.input)

    found: dict[_Input, _Input] = {}
    partly: dict[_Input, list[_InputContext]] = {}
    for one in sorted(inputs, key=_worth):
        holders: list[_InputContext] = []
        for context in contexts[one]:
            free = (other for other in namesakes(context) if other.input not in found and other not in holders)
            holders += islice(filter(partial(_lies_in, dataset, context), free), 1)
        if holders and len(holders) == len(contexts[one]):
            found[one] = holders[0].input
        elif one.stamp is not None:
            partly[one] = holders
    found |= _other_outputs([one for one in inputs if one not in found], contexts)
    for one, holders in partly.items():
        for other in [holder.input for holder in holders if holder.input not in found][:1]:
            note(f"{one.recording.name}: some of its zones are also in {other.recording.name}, and count twice")
    return {one.number: _kept(one, found).recording.name for one in inputs if one in found}


def _worth(one: _Input) -> tuple[bool, int, bool, int]:
    """Of two that repeat each other, the lesser goes. CSV keeps the least of a zone."""
    return (
        one.stamp is None,
        one.handle.metadata.zones,
        one.path.suffix != ".csv" and not one.is_for_perfetto,
        -one.number,
    )


def _kept(one: _Input, found: dict[_Input, _Input]) -> _Input:
    return _kept(found[one], found) if one in found else one


def _contexts(one: _Input, prints: Sequence[Fingerprint]) -> list[_InputContext]:
    """Those with zones, under their names without the rank or file that a merge puts before them."""
    return [
        _InputContext(one, id, context.name.rpartition(": ")[2], context.rank, context.epoch_ns, context.source, own)
        for id, (context, own) in enumerate(zip(one.handle.contexts, prints, strict=True))
        if own.zones
    ]


def _lies_in(dataset: Dataset, part: _InputContext, whole: _InputContext) -> bool:
    one, other = part.input, whole.input
    shift_ns = 0 if part.epoch_ns is None or whole.epoch_ns is None else part.epoch_ns - whole.epoch_ns
    own, others = part.fingerprint, whole.fingerprint
    if own.has_the_figures_of(others):
        moved = one.may_be_moved or other.may_be_moved
        return (moved or any(own.spans_as(others, shift) for shift in {0, shift_ns})) and _may_be_one(part, whole)
    if one.stamp is None or not (own.is_smaller_than(others) and own.meets(others, shift_ns)):
        return False
    # A `.zones` file names the capture that it was cut from.
    if one.path.suffix == ".zones" and not _are_tied(part, whole):
        return False
    (sample,) = dataset.each(fingerprints.sample, part.id, among=[one.number])
    return all(dataset.each(fingerprints.holds, whole.id, sample, shift_ns, among=[other.number]))


def _may_be_one(own: _InputContext, others: _InputContext) -> bool:
    """For contexts with the same zones: whether their files can be one recording, and not two runs."""
    one, other = own.input, others.input
    if (one.stamp is None) != (other.stamp is None):
        return True
    if one.is_for_perfetto or other.is_for_perfetto:
        return one.path.parent == other.path.parent
    return one.stem == other.stem if one.stamp is None else one.path.name != other.path.name and _are_tied(own, others)


def _are_tied(own: _InputContext, others: _InputContext) -> bool:
    one, other = own.input, others.input
    stamps = (
        (one.stamp, other.stamp),
        (one.stamp, other.stamp_of_its_conversions),
        (other.stamp, one.stamp_of_its_conversions),
    )
    same_source = own.source == others.source and (other.stamp is None or one.path.parent == other.path.parent)
    return same_source or one.stem == other.stem or any(a and b and have_same_inputs(a, b) for a, b in stamps)


def _other_outputs(inputs: list[_Input], contexts: dict[_Input, list[_InputContext]]) -> dict[_Input, _Input]:
    """A profiler's outputs of one run differ in their names and calls, but not in their process or GPU work."""
    if not any(one.has_several_outputs for one in inputs):
        return {}
    found: dict[_Input, _Input] = {}
    by_clue: defaultdict[object, list[_Input]] = defaultdict(list)
    for one in sorted((one for one in inputs if one.stamp is None), key=_worth, reverse=True):
        # A context's name has the id of its process, and times count from the machine's boot.
        work = [context.fingerprint.timed_work for context in contexts[one] if context.fingerprint.on_gpu]
        starts = [(name, one.handle.metadata.origin_ns) for name in sorted(one.context_names)]
        for other in (other for clue in (*work[:1], *starts, one.stem) for other in by_clue[clue]):
            if _are_outputs_of_one_run(one, other, same_work=bool(work) and all(other in by_clue[w] for w in work)):
                found[one] = other
                break
        else:
            for clue in (*work, *starts, one.stem):
                by_clue[clue].append(one)
    return found


def _are_outputs_of_one_run(one: _Input, other: _Input, *, same_work: bool) -> bool:
    ranks, others_ranks = ({context.rank for context in each.handle.contexts} - {None} for each in (one, other))
    is_beside = one.path.parent == other.path.parent
    if ranks and others_ranks and ranks.isdisjoint(others_ranks):
        return False
    if one.is_report:
        # rocprof's JSON has the kernels of its CSV, but may count their times from another zero.
        is_twin = one.stem == other.stem and one.producers == other.producers and one.format != other.format
        has_kernels = any(context.device for context in other.handle.contexts)
        return (is_twin and has_kernels) or (same_work and is_beside)
    if not (one.recording.has_several_outputs or other.recording.has_several_outputs):
        return False
    if one.format != other.format:
        return same_work and is_beside
    return (is_beside or one.path.suffix != other.path.suffix) and not one.context_names.isdisjoint(other.context_names)
