"""Gets a recording ready for questions: opens it in place, takes its import from the cache, or imports it."""

import os
import shutil
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import pyarrow as pa

from zonestore.inputs.changes import open_store, watched
from zonestore.inputs.files import File, blaming
from zonestore.inputs.importing import import_recording
from zonestore.inputs.mending import mendable
from zonestore.inputs.recordings import OWN_FORMAT, Recording
from zonestore.model.errors import InputError
from zonestore.query.dataset import PartHandle
from zonestore.query.metadata import PartMetadata
from zonestore.runtime.scratch import ScratchFile, nameless_file
from zonestore.store.reader import Store

if TYPE_CHECKING:
    from zonestore.runtime.atomic import Draft


class Loaded(NamedTuple):
    handle: PartHandle
    notes: Sequence[str] = ()
    # For a fresh import: how long it took, and the size of its file.
    import_s: float = 0
    size: int = 0


def load_open(recording: Recording, resources: ExitStack, draft: "Draft | None" = None) -> Loaded:
    """For a trace of one recording, which stays open. It is imported into the draft, or else into a nameless file."""
    file = recording.files[0]
    with blaming(recording.name):
        if not recording.sources:
            is_local = isinstance(file.place, Path)
            return Loaded(_held(watched(resources.enter_context(file.open()), file) if is_local else open_store(file)))
        if entry := recording.entry:
            with suppress(InputError, OSError):
                store = Store(resources.enter_context(pa.OSFile(os.fsencode(entry.zones))), recording.name)
                if store.seal == entry.seal:
                    return Loaded(_held(store)._replace(open=partial(mendable, store, recording)), entry.notes)
        out = draft.raw if draft else resources.enter_context(nameless_file())
        imported = import_recording(recording, out)
        return Loaded(_held(Store(out, recording.name), is_fresh=recording.format != OWN_FORMAT), *imported, out.size())


def load(recording: Recording, target: Path | None = None) -> Loaded:
    """For any process. The import goes to `target`, unless the recording can be read in place."""
    with blaming(recording.name):
        if not (recording.sources and target):
            return Loaded(_reopened(recording.files[0]))
        if entry := recording.entry:
            with suppress(InputError, OSError):
                _link_or_copy(entry.zones, target)
                handle = _reopened(File(recording.name, target, target.stat().st_size), entry.seal)
                return Loaded(handle._replace(open=partial(_mendable_again, handle, recording)), entry.notes)
            target.unlink(missing_ok=True)
        with ScratchFile(target) as out:
            imported, size = import_recording(recording, out), out.size()
        return Loaded(
            _reopened(File(recording.name, target, size), is_fresh=recording.format != OWN_FORMAT), *imported, size
        )


def _held(store: Store, *, is_fresh: bool = False) -> PartHandle:
    return PartHandle(PartMetadata.of(store, is_fresh=is_fresh), lambda: store)


def _reopened(file: File, seal: int | None = None, *, is_fresh: bool = False) -> PartHandle:
    store = open_store(file, seal)
    return PartHandle(PartMetadata.of(store, is_fresh=is_fresh), partial(open_store, file, store.seal))


def _mendable_again(handle: PartHandle, recording: Recording) -> Store:
    return mendable(handle.open(), recording)


def _link_or_copy(entry: Path, target: Path) -> None:
    """An open trace must outlast its entries, which any process may remove."""
    try:
        target.hardlink_to(entry)
    except OSError:
        shutil.copyfile(entry, target)
