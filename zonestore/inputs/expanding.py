"""Puts the members of each archive in its place among the inputs."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack, closing
from functools import partial
from pathlib import PurePath
from typing import cast

from zonestore.formats.source import HEAD_BYTES
from zonestore.inputs.archives import Archives
from zonestore.inputs.engine import Answers, Engine
from zonestore.inputs.files import File, blaming
from zonestore.inputs.importing import attempt
from zonestore.inputs.members import Member, byte_range
from zonestore.inputs.rejects import Rejects
from zonestore.inputs.sources import ArchiveFoundError
from zonestore.model.errors import InputError
from zonestore.runtime.notes import note
from zonestore.runtime.pool import ordered_map

# Models, arrays and programs that lie beside traces, and that happen to be archives.
_OTHER_SUFFIXES = frozenset(
    (".pt", ".pth", ".pt2", ".ckpt", ".keras", ".nemo", ".npz", ".whl", ".egg", ".jar", ".aar", ".apk", ".aab", ".ods")
)


def with_members(answers: Answers, engine: Engine, rejects: Rejects, resources: ExitStack) -> Answers:
    archives, plain = Archives(resources), _PlainFiles(answers)

    def members_of(found: Sequence[File], level: int) -> dict[File, list[File]]:
        members: dict[File, list[File]] = {}
        with closing(ordered_map(partial(attempt, partial(archives.listing, level=level)), found)) as listings:
            for archive, listing in zip(found, listings, strict=True):
                if isinstance(listing, InputError):
                    rejects.bad(archive.name, listing)
                    continue
                for remark in listing.notes:
                    note(f"{archive.name}: {remark}")
                rejects.cut += listing.warnings
                members[archive] = plain.without_copies(archive, listing.files)
        return members

    def expanded(answers: Answers, level: int) -> list[Answers]:
        """For each of these files, what stands in its place."""
        found = [file for file, answer in answers.items() if isinstance(answer, ArchiveFoundError)]
        rejects.passed_over += [file.name for file in found if _is_something_else(file)]
        members = members_of([file for file in found if not _is_something_else(file)], level)
        files = [file for own in members.values() for file in own]
        inner = iter(expanded(dict(zip(files, engine.recognise(files), strict=True)), level + 1) if files else ())
        return [
            {own: answer for _ in members.get(file, ()) for own, answer in next(inner).items()}
            if isinstance(answer, ArchiveFoundError)
            else {file: answer}
            for file, answer in answers.items()
        ]

    return {file: answer for own in expanded(answers, 1) for file, answer in own.items()}


def _is_something_else(archive: File) -> bool:
    return archive.optional and PurePath(archive.name).suffix.lower() in _OTHER_SUFFIXES


class _PlainFiles:
    """An archive often lies beside the files that it was made from, or that were unpacked from it."""

    def __init__(self, answers: Answers) -> None:
        self._by_name_and_size = defaultdict(list)
        for file in answers:
            self._by_name_and_size[PurePath(file.name).name, file.size].append(file)

    def without_copies(self, archive: File, members: Sequence[File]) -> list[File]:
        copies = {member: file for member in members if (file := self._copy_of(member))}
        for file in list(copies.values())[:1]:
            note(f"{archive.name}: skipped {len(copies):,} of its files that are also unpacked, such as {file.name}")
        return [member for member in members if member not in copies]

    def _copy_of(self, member: File) -> File | None:
        """One whose path ends in the member's, and that has its size and its first MiB."""
        path = PurePath(cast(Member, member.place).path)
        namesakes = self._by_name_and_size.get((path.name, member.size), ())
        alike = (file for file in namesakes if PurePath(str(file.place)).parts[-len(path.parts) :] == path.parts)
        return next((file for file in alike if attempt(_head, file) == attempt(_head, member)), None)


def _head(file: File) -> bytes:
    place = file.place
    with blaming(file.name), place.open() if isinstance(place, Member) else byte_range(place, 0, HEAD_BYTES) as content:
        return content.read(HEAD_BYTES)
