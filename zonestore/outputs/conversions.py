"""Tells a conversion, which can be made again, from a capture, which `convert` must not replace unasked."""

import io
import os
from collections.abc import Collection
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from zonestore.formats.source import HEAD_BYTES
from zonestore.inputs import readers
from zonestore.inputs.files import File, blaming
from zonestore.inputs.importing import import_recording
from zonestore.inputs.loading import load_open
from zonestore.inputs.recordings import OWN_FORMAT, Recording, recognise
from zonestore.model.errors import InputError, OutputError, StorageError, UnknownFormatError
from zonestore.model.stamps import have_same_inputs
from zonestore.runtime.atomic import is_replaceable
from zonestore.runtime.notes import note
from zonestore.runtime.remote import AccessDeniedError, Url

_ADVICE = "it was not replaced; use --force to replace it, or add the output's name if you forgot it"


class Conversion(NamedTuple):
    """A trace that zonestore converted."""

    name: str
    format: str
    stamp: str

    def require_replaceable(self, input_formats: Collection[str], stamp: str) -> None:
        """One in the format of an input may be a further input, which a pattern has put last."""
        if self.format in input_formats and not have_same_inputs(self.stamp, stamp):
            raise OutputError(
                f"{self.name}: has the format of an input, and is not known to come from these inputs, so {_ADVICE}"
            )


def conversion_at(target: Path | Url) -> Conversion | None:
    """What an output would replace. None if that is no trace; a trace that is no conversion is refused."""
    if not (file := _existing(target)):
        return None
    try:
        with blaming(file.name):
            found = _conversion(recognise(file).recording)
    except UnknownFormatError:
        return None
    except StorageError:
        raise
    except InputError as error:
        raise OutputError(f"{error}; it may be a capture, so {_ADVICE}") from error
    if not found:
        raise OutputError(f"{file.name}: is a trace that zonestore did not convert, so {_ADVICE}")
    return Conversion(file.name, *found)


def _existing(target: Path | Url) -> File | None:
    if isinstance(target, Url):
        try:
            return File(str(target), target, size) if (size := target.size()) else None
        except AccessDeniedError:
            # To those who may not list a bucket, S3 says this also of an object that does not exist.
            note(f"{target}: the storage does not show whether this exists, so it is written unchecked")
            return None
    size = target.stat().st_size if is_replaceable(target) and os.path.exists(target) else 0  # noqa: PTH110
    return File(str(target), target.absolute(), size) if size else None


def _conversion(recording: Recording) -> tuple[str, str] | None:
    """The format and the stamp."""
    if recording.format == OWN_FORMAT:
        with ExitStack() as resources:
            stamp = load_open(recording, resources).handle.metadata.stamp
        return None if stamp is None else (OWN_FORMAT, stamp)
    source = recording.sources[0]
    if found := getattr(readers.reader(recording.format), "conversion_of", lambda _: None)(source):
        return found
    if recording.format == "chrome" and len(source.head) < HEAD_BYTES:
        # Any JSON is taken for a trace at first sight. This raises `UnknownFormatError` if it is none.
        import_recording(recording, io.BytesIO())
    return None
