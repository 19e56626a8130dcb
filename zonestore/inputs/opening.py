"""Opens inputs of any format as one dataset."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Any

from zonestore.inputs.engine import Engine
from zonestore.inputs.files import File, shape_of, url_of
from zonestore.inputs.finding import Input, distinct, files_of, shown
from zonestore.inputs.loading import Loaded
from zonestore.inputs.ranks import ranks_in
from zonestore.inputs.recordings import Recording, recordings
from zonestore.model.errors import InputError, StorageError, UnknownFormatError
from zonestore.model.times import Time, parse_time, parse_unit
from zonestore.model.warnings import Problem, TraceWarning
from zonestore.query.dataset import Dataset, Inputs, PartHandle
from zonestore.runtime.notes import note

MERGE_STREAMS_VARIABLE = "ZONESTORE_MERGE_STREAMS"
_MOST_NAMED_IN_NOTES = 10


@dataclass(frozen=True)
class OpenOptions:
    # None leaves it to the environment.
    merge_streams: bool | None = None
    strict: bool = False
    time_unit: str | None = None
    skip_bad: bool = False
    align_on: str | None = None
    # By rank, file or host.
    offsets: Mapping[Any, Time] = field(default_factory=dict)
    # Called with the recordings to import. They are imported within the context that it returns.
    watch: Callable[[list[Recording]], AbstractContextManager[object]] = nullcontext


def open_dataset(
    inputs: Iterable[Input], options: OpenOptions, engine_for: Callable[[int, int | None, ExitStack], Engine]
) -> Dataset:
    """`engine_for` is given the number of files, the unit of tables, and what lasts as long as the dataset."""
    inputs = list(inputs)
    if not inputs:
        raise InputError("no trace was given")
    offsets_ns = {str(whose): parse_time(time) for whose, time in options.offsets.items()}
    unit_ns = None if options.time_unit is None else parse_unit(options.time_unit)
    merge_streams = options.merge_streams
    if merge_streams is None:
        merge_streams = os.environ.get(MERGE_STREAMS_VARIABLE, "").lower() in ("1", "true", "yes", "on")
    with ExitStack() as resources:
        rejects = _Rejects(options.skip_bad)
        files = _list(inputs, rejects, resources)
        engine = engine_for(len(files), unit_ns, resources)
        found = _recognise(files, engine, rejects)
        for source in (source for recording in found for source in recording.sources):
            source.time_unit_ns = unit_ns
        with options.watch([recording for recording in found if recording.sources]):
            loaded = _load(found, engine, rejects)
        rejects.note_passed_over()
        if not loaded:
            cause = "".join(f" that can be read; {bad.source}: {bad.example}" for bad in rejects.skipped[:1])
            raise InputError(f"{', '.join(map(shown, inputs[:_MOST_NAMED_IN_NOTES]))}: holds no trace{cause}")
        dataset = _each_once(loaded, merge_streams, engine)
        handles = dataset.handles
        if len(inputs) == 1 and all(file.optional for file in files):
            dataset.name = shown(inputs[0])
        dataset.warnings[:0] = rejects.skipped
        if options.strict and dataset.warnings:
            raise InputError(str(dataset.warnings[0]))
        if len(handles) > 1 or len(handles[0].metadata.starts_ns) > 1 or options.align_on is not None or offsets_ns:
            from zonestore.analysis.ranks.alignment import align

            align(dataset, options.align_on, offsets_ns)
        dataset.inputs = _described(inputs, found)
        dataset.resources = resources.pop_all()
    return dataset


def _described(inputs: Sequence[Input], found: Sequence[Recording]) -> Inputs:
    files = [file for recording in found for file in recording.files]
    given = [name if url_of(name) else os.path.abspath(name) for name in map(shown, inputs)]  # noqa: PTH100
    return Inputs(
        given, [file.name if file.piped else file.place for file in files], {one.variant or one.format for one in found}
    )


class _Rejects:
    """The inputs that are left out: those that are no traces, and with `skip_bad` those that cannot be read."""

    def __init__(self, skip_bad: bool) -> None:
        self.skipped: list[TraceWarning] = []
        self.passed_over: list[str] = []
        self._skip_bad = skip_bad

    def bad(self, name: str, error: InputError) -> None:
        if not self._skip_bad:
            raise error
        cause = str(error).removeprefix(f"{name}: ")
        self.skipped.append(TraceWarning(Problem.BAD_INPUT.code, 1, Problem.BAD_INPUT.value, cause, None, name))

    def sort_out(self, failed: Sequence[tuple[File, InputError]], traces: Sequence[File]) -> None:
        """A file that is named like the traces beside it is a rank that failed, whatever it holds."""
        if not failed:
            return
        shapes = {shape_of(file.name) for file in traces}
        suffixes = {PurePath(file.name).suffix for file in traces} - {""}
        for file, error in failed:
            like_a_trace = shape_of(file.name) in shapes or (not file.size and PurePath(file.name).suffix in suffixes)
            if file.optional and not like_a_trace and (isinstance(error, UnknownFormatError) or not file.size):
                self.passed_over.append(file.name)
            else:
                self.bad(file.name, error)

    def note_passed_over(self) -> None:
        for name in self.passed_over[:_MOST_NAMED_IN_NOTES]:
            note(f"{name}: not a trace, passed over")
        if more := self.passed_over[_MOST_NAMED_IN_NOTES:]:
            note(f"passed over as well, as they are no traces: {len(more):,} more")


def _list(inputs: Sequence[Input], rejects: _Rejects, resources: ExitStack) -> list[File]:
    files = []
    for given in inputs:
        try:
            files += files_of(given, resources)
        except StorageError:
            raise
        except InputError as error:
            rejects.bad(shown(given), error)
    return distinct(files)


def _recognise(files: Sequence[File], engine: Engine, rejects: _Rejects) -> list[Recording]:
    answers = list(zip(files, engine.recognise(files), strict=True))
    rejects.sort_out(
        [(file, answer) for file, answer in answers if isinstance(answer, InputError)],
        [file for file, answer in answers if not isinstance(answer, InputError)],
    )
    return recordings(answer for _, answer in answers if not isinstance(answer, InputError))


def _load(found: Sequence[Recording], engine: Engine, rejects: _Rejects) -> list[tuple[Recording, PartHandle]]:
    handles, traces, unrecognised = [], [], list[tuple[File, InputError]]()
    for recording, answer in zip(found, engine.load(found), strict=True):
        for source in recording.sources:
            source.progress = 1.0
        if isinstance(answer, Loaded):
            for remark in answer.notes:
                note(f"{recording.name}: {remark}")
            handles.append((recording, answer.handle))
            traces += recording.files
        elif recording.files[0].optional and isinstance(answer, UnknownFormatError):
            unrecognised.append((recording.files[0], answer))
        else:
            rejects.bad(recording.name, answer)
    rejects.sort_out(unrecognised, traces)
    return handles


def _with_ranks(handles: Sequence[PartHandle]) -> list[PartHandle]:
    """A file that states no rank has the one in its name, unless it holds several recordings."""
    return [
        part._replace(rank=rank) if all(c.rank is None and c.recording == 0 for c in part.contexts) else part
        for part, rank in zip(handles, ranks_in([part.metadata.name for part in handles]), strict=True)
    ]


def _each_once(loaded: Sequence[tuple[Recording, PartHandle]], merge_streams: bool, engine: Engine) -> Dataset:
    recordings, handles = (list(column) for column in zip(*loaded, strict=True))
    workers = engine.workers(len(handles))
    dataset = Dataset(_with_ranks(handles), merge_streams=merge_streams, workers=workers)
    if len(handles) == 1:
        return dataset
    from zonestore.inputs.repeats import repeats

    found = repeats(dataset, recordings)
    for number, first in list(found.items())[:_MOST_NAMED_IN_NOTES]:
        note(f"{recordings[number].name}: passed over, as it holds the same recording as {first}")
    if len(found) > _MOST_NAMED_IN_NOTES:
        note(f"passed over as well, as they repeat another input: {len(found) - _MOST_NAMED_IN_NOTES:,} more")
    kept = [part for number, part in enumerate(handles) if number not in found]
    return Dataset(_with_ranks(kept), merge_streams=merge_streams, workers=workers) if found else dataset
