"""Opens inputs of any format as one dataset."""

import os
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, nullcontext
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from zonestore.inputs.engine import Answers, Engine
from zonestore.inputs.files import File, PathLike, url_of
from zonestore.inputs.finding import Input, distinct, files_of, runs_of, shown
from zonestore.inputs.importing import attempt
from zonestore.inputs.loading import Loaded
from zonestore.inputs.ranks import ranks_in
from zonestore.inputs.recordings import Recording, recordings, without_by_products
from zonestore.inputs.rejects import MOST_NAMED_IN_NOTES, Rejects
from zonestore.inputs.sources import ArchiveFoundError, ManifestFoundError
from zonestore.model.errors import InputError, QueryError, StorageError, UnknownFormatError
from zonestore.model.times import Time, parse_time, parse_unit
from zonestore.model.zone_event import TEXT
from zonestore.query.dataset import Dataset, Inputs, PartHandle
from zonestore.query.part import Reading
from zonestore.query.selection import Condition
from zonestore.runtime.notes import note

MERGE_STREAMS_VARIABLE = "ZONESTORE_MERGE_STREAMS"


class NoTraceError(InputError):
    """Nothing among the inputs is a trace, not even a bad one."""


@dataclass(frozen=True)
class OpenOptions:
    # None leaves it to the environment.
    merge_streams: bool | None = None
    # Regular expressions.
    communication: Sequence[str] = ()
    strict: bool = False
    time_unit: str | None = None
    skip_bad: bool = False
    align_on: str | None = None
    # By rank, file or host.
    offsets: Mapping[Any, Time] = field(default_factory=dict)
    # Called with the recordings to import. They are imported within the context that it returns.
    watch: Callable[[list[Recording]], AbstractContextManager[object]] = nullcontext


def open_dataset(
    inputs: Iterable[Input], options: OpenOptions, engine_for: Callable[[int | None, ExitStack], Engine]
) -> Dataset:
    """`engine_for` is given the unit of tables, and what lasts as long as the dataset."""
    inputs = list(inputs)
    if not inputs:
        raise InputError("no trace was given")
    offsets_ns = {str(whose): parse_time(time) for whose, time in options.offsets.items()}
    unit_ns = None if options.time_unit is None else parse_unit(options.time_unit)
    reading = _reading(options)
    with ExitStack() as resources:
        rejects = Rejects(options.skip_bad)
        files = _list(inputs, rejects, resources)
        engine = engine_for(unit_ns, resources)
        answers = _recognise(files, engine, rejects, resources)
        manifests = [file for file, answer in answers.items() if isinstance(answer, ManifestFoundError)]
        found = _recordings({file: one for file, one in answers.items() if file not in manifests}, rejects)
        for source in (source for recording in found for source in recording.sources):
            source.time_unit_ns = unit_ns
        with options.watch([recording for recording in found if recording.sources]):
            loaded = _load(found, engine, rejects)
        rejects.note_passed_over()
        if not loaded:
            cause = "".join(f" that can be read; {bad.source}: {bad.example}" for bad in rejects.skipped[:1])
            cause += "".join(f"; {cut.source} is cut short" for cut in rejects.cut[:1])
            raise (InputError if cause else NoTraceError)(
                f"{', '.join(map(shown, inputs[:MOST_NAMED_IN_NOTES]))}: holds no trace{cause}"
            )
        loaded, syncs = _with_manifests(loaded, manifests, rejects)
        dataset = _each_once(loaded, reading, engine)
        handles = dataset.handles
        if len(inputs) == 1 and all(file.optional for file in answers):
            dataset.name = shown(inputs[0]) if files[0].optional or len(files) > 1 else files[0].name
        dataset.warnings[:0] = [*rejects.cut, *rejects.skipped]
        if options.strict and dataset.warnings:
            raise InputError(str(dataset.warnings[0]))
        if len(handles) > 1 or len(handles[0].metadata.starts_ns) > 1 or options.align_on is not None or offsets_ns:
            from zonestore.analysis.ranks.alignment import align

            align(dataset, options.align_on, offsets_ns, syncs)
        dataset.inputs = _described(inputs, found, options)
        dataset.resources = resources.pop_all()
    return dataset


def each_run(
    given: Sequence[PathLike], open_run: Callable[[str], Dataset], *, skip_bad: bool = False
) -> Generator[tuple[str, Dataset], None, None]:
    """Opens the runs of `runs_of` in turn, each until the next is asked for."""
    for name, is_optional in runs_of(given):
        try:
            dataset = open_run(name)
        except StorageError:
            raise
        except InputError as error:
            if not (skip_bad or (is_optional and isinstance(error, UnknownFormatError | NoTraceError))):
                raise
            note(f"skipped {error}")
            continue
        with closing(dataset):
            yield name, dataset


def _reading(options: OpenOptions) -> Reading:
    merge_streams = options.merge_streams
    if merge_streams is None:
        merge_streams = os.environ.get(MERGE_STREAMS_VARIABLE, "").lower() in ("1", "true", "yes", "on")
    for pattern in options.communication:
        from zonestore.query.conditions import holds

        if not isinstance(pattern, str) or holds(Condition("name", "~", pattern), pa.array([""], TEXT)).any():
            raise QueryError(
                f"communication takes a regular expression that does not match every name, not {pattern!r}"
            )
    return Reading(merge_streams, "|".join(f"(?:{pattern})" for pattern in options.communication) or None)


def _as_typed(options: OpenOptions) -> list[tuple[str, str | None]]:
    values = {"time-unit": options.time_unit, "align-on": options.align_on}
    flags = {"skip-bad": options.skip_bad, "merge-streams": options.merge_streams}
    return [
        *(("communication", pattern) for pattern in options.communication),
        *(("offset", f"{whose}={parse_time(time)}ns") for whose, time in options.offsets.items()),
        *((name, value) for name, value in values.items() if value is not None),
        *((name, None) for name, is_set in flags.items() if is_set),
    ]


def _described(inputs: Sequence[Input], found: Sequence[Recording], options: OpenOptions) -> Inputs:
    files = [file for recording in found for file in recording.files]
    given = [name if url_of(name) else os.path.abspath(name) for name in map(shown, inputs)]  # noqa: PTH100
    are_paths = all(isinstance(one, str | os.PathLike) and os.fspath(one) != "-" for one in inputs)
    return Inputs(
        given,
        list(dict.fromkeys(file.origin or file.name for file in files)),
        {one.variant or one.format for one in found},
        list(map(shown, inputs)) if are_paths else (),
        _as_typed(options),
    )


def _list(inputs: Sequence[Input], rejects: Rejects, resources: ExitStack) -> list[File]:
    files = []
    for given in inputs:
        try:
            files += files_of(given, resources)
        except StorageError:
            raise
        except InputError as error:
            rejects.bad(shown(given), error)
    return distinct(files)


def _recognise(files: Sequence[File], engine: Engine, rejects: Rejects, resources: ExitStack) -> Answers:
    answers = dict(zip(files, engine.recognise(files), strict=True))
    if not any(isinstance(answer, ArchiveFoundError) for answer in answers.values()):
        return answers
    from zonestore.inputs.expanding import with_members

    return with_members(answers, engine, rejects, resources)


def _recordings(answers: Answers, rejects: Rejects) -> list[Recording]:
    answers = without_by_products(answers)
    rejects.sort_out(
        [(file, answer) for file, answer in answers.items() if isinstance(answer, InputError)],
        [file for file, answer in answers.items() if not isinstance(answer, InputError)],
    )
    return recordings(answer for answer in answers.values() if not isinstance(answer, InputError))


def _load(found: Sequence[Recording], engine: Engine, rejects: Rejects) -> list[tuple[Recording, PartHandle]]:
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


def _with_manifests(
    loaded: list[tuple[Recording, PartHandle]], manifests: Sequence[File], rejects: Rejects
) -> tuple[list[tuple[Recording, PartHandle]], dict[str, tuple[str, int]]]:
    syncs: dict[str, tuple[str, int]] = {}
    for manifest in manifests:
        from zonestore.inputs.manifests import applied

        if isinstance(answer := attempt(applied, manifest, loaded), InputError):
            rejects.bad(manifest.name, answer)
        else:
            loaded, syncs = answer[0], syncs | answer[1]
    return loaded, syncs


def _with_ranks(handles: Sequence[PartHandle]) -> list[PartHandle]:
    """A file that states no rank has the one in its name, unless it holds several recordings."""
    return [
        part._replace(rank=rank) if all(c.rank is None and c.recording == 0 for c in part.contexts) else part
        for part, rank in zip(handles, ranks_in([part.metadata.name for part in handles]), strict=True)
    ]


def _each_once(loaded: Sequence[tuple[Recording, PartHandle]], reading: Reading, engine: Engine) -> Dataset:
    recordings, handles = (list(column) for column in zip(*loaded, strict=True))
    workers = engine.workers(len(handles))
    dataset = Dataset(_with_ranks(handles), reading=reading, workers=workers)
    if len(handles) == 1:
        return dataset
    from zonestore.inputs.repeats import repeats

    found = repeats(dataset, recordings)
    for number, first in list(found.items())[:MOST_NAMED_IN_NOTES]:
        note(f"{recordings[number].name}: skipped, as it holds the same recording as {first}")
    if len(found) > MOST_NAMED_IN_NOTES:
        note(f"skipped {len(found) - MOST_NAMED_IN_NOTES:,} more, as each holds the same recording as another input")
    kept = [part for number, part in enumerate(handles) if number not in found]
    return Dataset(_with_ranks(kept), reading=reading, workers=workers) if found else dataset
