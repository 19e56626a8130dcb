"""A copy that can be sent to a vendor."""

import hashlib
import os
import re
import secrets
from collections import Counter
from dataclasses import replace
from functools import cache
from typing import Any

import pyarrow as pa

from zonestore.model import conventions
from zonestore.model.device_properties import read_properties, stored_properties
from zonestore.model.devices import holds_across_recordings, host_of, hosts_by_device
from zonestore.model.zone_event import API, GPU, LOG, TEXT
from zonestore.native.arrays import each_text
from zonestore.outputs.edits import Edit
from zonestore.outputs.private_names import CALL, LIBRARY_KERNEL, OPERATOR, PATH, STANDARD, STATUS, STEP
from zonestore.query.dataset import Dataset
from zonestore.query.disclosure import Disclosure

KEY_VARIABLE = "ZONESTORE_REDACT_KEY"

SOURCE = "redacted"
_COLUMNS = frozenset((*GPU.names, *API.names, *LOG.names))
_CONTEXT_FACTS = ("kind", "recording", "rank", "world_size", "epoch_ns", "timed", "extensions", "producer")


def key() -> str:
    """The user's, with which two traces get the same hashes. Or else one that nobody will ever know."""
    return os.environ.get(KEY_VARIABLE) or secrets.token_hex()


class Redaction(Edit):
    keeps_layers = False

    def __init__(self, dataset: Dataset, *, hides_names: bool) -> None:
        self._hides_names = hides_names
        self._key = hashlib.sha256(os.fsencode(key())).digest()
        known = {text for part in dataset.handles for one in part.contexts for text in (one.host, one.source) if text}
        longest_first = sorted(known, key=len, reverse=True)
        self._known = re.compile(
            rf"(?<![^\W_])(?:{'|'.join(map(re.escape, longest_first)) or '(?!)'})(?![^\W_])(?:\.[\w-]+)*"
        )
        self._contexts = Counter[str]()
        self._hosts = hosts_by_device((one.device, one.host) for part in dataset.handles for one in part.contexts)
        self.name = cache(self.name)  # type: ignore[method-assign]

    def keeps(self, column: str) -> bool:
        return column in _COLUMNS

    def labels(self, labels: pa.Table) -> pa.Table:
        columns = dict(zip(labels.column_names, labels.columns, strict=True))
        sorts = conventions.api_calls(labels), conventions.operators(labels)
        rows = zip(*(labels[name].to_pylist() for name in ("name", "file", "activity")), *sorts, strict=True)
        columns["name"] = pa.array([self._zone_name(*row) for row in rows], TEXT)
        columns |= {name: pa.nulls(len(labels), labels[name].type) for name in ("file", "line", "function")}
        columns |= {name: each_text(labels[name], self.name) for name in ("category", "api_kind")}
        columns["operation"] = each_text(labels["operation"], self._call_name)
        columns["status"] = each_text(labels["status"], lambda status: status if STATUS.fullmatch(status) else None)
        return pa.table(columns, labels.schema)

    def context(self, row: dict[str, Any]) -> dict[str, Any]:
        """A process may be named by its file, its host or its command line, so it gets a number."""
        noun = "GPU" if row["kind"] == "gpu" else "process"
        name = f"{noun} {self._contexts[noun]}"
        self._contexts[noun] += 1
        kept = {fact: row[fact] for fact in _CONTEXT_FACTS} | {"api": row["api"] and self.name(row["api"])}
        if device := row["device"]:
            # The copy has no hosts, so the name alone must tell whether it is the same GPU in another recording.
            host = host_of(device, row["host"], self._hosts)
            hashed = self._hashed("gpu", repr((device, host)))
            kept["device"] = f"uuid:{hashed}" if holds_across_recordings(device, host or None) else hashed
        if stated := read_properties(row["device_properties"]):
            kept["device_properties"] = stored_properties(
                **vars(stated) | {"name": stated.name and self.name(stated.name)}
            )
        return kept | {"name": name if row["rank"] is None else f"rank {row['rank']}: {name}", "source": SOURCE}

    def track(self, row: dict[str, Any]) -> dict[str, Any]:
        is_number = (row["native_id"] or "").isdecimal()
        return row | {"name": self.name(row["name"]), "native_id": row["native_id"] if is_number else None}

    def name(self, name: str) -> str:
        if self._hides_names:
            return name if STANDARD.fullmatch(name) else self._hashed("name", name)
        name = PATH.sub(lambda path: self._hashed("file", path[0]), name)
        return self._known.sub(lambda known: self._hashed("name", known[0]), name)

    def kinds(self, rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
        return [
            row
            | {key: self.name(row[key]) for key in ("numbering", "name")}
            | {"operation_names": list(map(self._call_name, row["operation_names"]))}
            for row in rows
        ]

    def disclosure(self, told: Disclosure) -> Disclosure:
        warnings = [replace(warning, example=None, position=None, source=SOURCE) for warning in told.warnings]
        return Disclosure(SOURCE, told.format, warnings, {})

    def _zone_name(self, name: str, file: str | None, activity: str | None, is_call: bool, is_operator: bool) -> str:
        if not self._hides_names:
            return self.name(name.replace(file, self._hashed("file", file)) if file and "." in file else name)
        if activity and (kernel := LIBRARY_KERNEL.match(name)):
            # Its template arguments may be the user's own types.
            return name if kernel[0] == name else f"{kernel[0]}<{self._hashed('name', name)}>"
        if re.fullmatch(STEP, name) or (is_operator and re.fullmatch(OPERATOR, name)):
            return name
        return self._call_name(name) if is_call else self.name(name)

    def _call_name(self, name: str) -> str:
        return name if re.fullmatch(CALL, name) else self.name(name)

    def _hashed(self, sort: str, text: str) -> str:
        """In letters, since digits would pass for a counter or an address, and be grouped."""
        digest = hashlib.blake2b(text.encode(), digest_size=12, key=self._key).digest()
        return f"{sort}_{''.join(chr(ord('g') + byte % 20) for byte in digest)}"
