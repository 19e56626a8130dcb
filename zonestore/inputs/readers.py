"""The readers that other packages add, beside ours."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from zonestore import formats
from zonestore.formats.source import Source
from zonestore.model.errors import InputError, OutputError, ZonestoreError
from zonestore.runtime.builds import added_readers
from zonestore.runtime.notes import note

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

    from zonestore.ingest import Ingest

_SIGNALLED = 128
# Each is set aside with one note.
_broken: set["EntryPoint"] = set()


@dataclass
class _Added:
    """An entry point, as one of our readers."""

    entry: "EntryPoint"

    def sniff(self, source: Source) -> bool:
        """A package that is broken must not keep any other file from being read."""
        head = source.head
        if self.entry in _broken or not head:
            return False
        try:
            reader = self.entry.load()
        except ZonestoreError:
            raise
        except Exception as error:
            _broken.add(self.entry)
            note(f"the reader {self.entry.name} cannot be loaded, and is not used: {_told(error)}")
            return False
        try:
            return bool(reader.sniff(head))
        except ZonestoreError:
            raise
        except Exception as error:
            note(f"{source.name}: the reader {self.entry.name} failed while checking its format: {_told(error)}")
            return False

    def read(self, source: Source, ingest: "Ingest") -> None:
        from zonestore.writer import ImportWriter

        with source.local_file() as path, path.open("rb") as file, ImportWriter(ingest, source.name) as out:
            try:
                self.entry.load().read(file, out)
            except OutputError as error:
                cause = str(error).removeprefix(f"{source.name}: ")
                raise InputError(f"the reader {self.entry.name} failed: {cause}") from error
            except (ZonestoreError, MemoryError):
                raise
            except (Exception, SystemExit) as error:
                # The command ends itself so on a signal.
                if isinstance(error, SystemExit) and isinstance(error.code, int) and error.code > _SIGNALLED:
                    raise
                raise InputError(f"the reader {self.entry.name} failed: {_told(error)}") from error


def reader(format: str) -> Any:
    """See `formats` for what it has."""
    return formats.reader(format) if format in formats.READERS else _added()[format]


def added_format(source: Source) -> str | None:
    """They are asked before ours, since a format may be a sort of JSON, CSV or zip."""
    return next((name for name, added in _added().items() if added.sniff(source)), None)


def _added() -> dict[str, _Added]:
    taken = {*formats.READERS, "zones"}
    return {f"{one.name} of {one.module}" if one.name in taken else one.name: _Added(one) for one in added_readers()}


def _told(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"
