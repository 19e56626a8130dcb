"""A copy that can be sent to a vendor. Of all that a trace holds, it keeps only what is listed here."""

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
from zonestore.model.zone_event import API, GPU, LOG, TEXT
from zonestore.native.arrays import each_text
from zonestore.outputs.edits import Edit
from zonestore.query.dataset import Dataset
from zonestore.query.disclosure import Disclosure
from zonestore.query.part import MERGED_TRACK
from zonestore.query.serving import FRAME_SET

KEY_VARIABLE = "ZONESTORE_REDACT_KEY"

SOURCE = "redacted"
_COLUMNS = frozenset((*GPU.names, *API.names, *LOG.names))
_CONTEXT_FACTS = ("kind", "recording", "rank", "world_size", "epoch_ns", "timed", "extensions", "producer")

_SUFFIX = r"\.(?:py[cwxi]?|ipynb|[ch](?:c|h|pp|xx)?|inl|cuh?|mm?|rs|go|java|kt|cs|[jt]sx?|mjs|lua|so|dll|exe|o|a|jar)"
_EDGE = r"""\s"'`()<>\[\]{},;=|"""
_PATH = re.compile(
    r"""\b\w+://[^\s"'<>]*"""
    # Or from a root, a home or a drive. A folder's name may have spaces.
    rf"|(?<![^{_EDGE}:@$])(?<![)\]>])(?:[A-Za-z]:[\\/]|\\\\|(?:~|\.\.?)?/(?=[\w.~]))(?:[^\n\"'<>|/\\]*[/\\])*[^{_EDGE}]*"
    # Or up to the suffix of a source file or, below a folder, of any file.
    rf"|(?<![^{_EDGE}])(?:[^{_EDGE}]*[/\\][^{_EDGE}/\\]*\.[A-Za-z]\w{{0,7}}|[^{_EDGE}]+{_SUFFIX})(?![\w/\\])"
)

# What follows is the same in everybody's trace.
_CALL = r"_*(?:cu|cuda|cublas|cudnn|hip|roc|ze[st]?|cl|ur|pi|vk|gl|mtia|[nr]ccl)[A-Z]\w*|(?:hsa|P?MPI|rocblas)_\w+"
_OPERATOR = (
    rf"(?:aten|c10d|prims?)::\w+|{conventions.STEP_FRAMES}#\d+|(?:nccl|gloo):[a-z_]+|record_param_comms"
    r"|(?:autograd::engine::evaluate_function: )?(?:[A-Za-z]+Backward\d|torch::autograd::AccumulateGrad)"
)
_LIBRARY_KERNEL = re.compile(
    r"(?:void )?(?:(?:at|at_cuda_detail|c10|cub|thrust|cutlass\w*|cublas\w*|cudnn\w*|ck|rocprim|pytorch_flash|flash)::"
    r"(?:\(anonymous namespace\)::)?|(?:sm\d+|volta|turing|ampere|hopper|nvjet|Cijk|cutlass3x|cudnn|__amd_rocclr)_"
    r"|[nr]ccl(?:Dev)?Kernel|MIOpen)(?:\w|::(?:\(anonymous namespace\))?)*"
)
_STANDARD = re.compile(
    r"Mem(?:cpy|set)(?: [A-Z]to[A-Z])?(?: \((?:Device|Pinned|Pageable|Unknown|Managed| -> )+\))?"
    r"|(?:Stream|Event|Context|Device) Sync|Stream Wait Event"
    r"|(?i:main(?: thread)?|(?:thread|stream|queue|track|gpu|cpu|device)[ #]*-?\d+ ?|\d*)"
    r"|cpu_op|python_function|(?:gpu_)?user_annotation|[kK]ernel|(?:gpu_)?[mM]em(?:cpy|set)|nvtx|overhead|Operator"
    r"|(?:cuda|hip|xpu|mtia)_(?:runtime|driver|sync)|Runtime"
    r"|CUDA|HIP|ROCm|SYCL|OpenCL|OpenGL|Vulkan|Metal|Direct3D ?1[12]"
    r"|(?:CUDA|HIP|HSA|RCCL|MARKER)_\w*API(?:_EXT)?|KERNEL_DISPATCH|MEMORY_(?:COPY|ALLOCATION)|UR|PI|L0|buffer|callback"
    rf"|Frames|{conventions.STEP_FRAMES}|{FRAME_SET}|{MERGED_TRACK}"
)
_STATUS = re.compile(r"-?\d{1,6}|(?:UR|ZE|PI)_(?:RESULT|SUCCESS|ERROR)\w*|CL_SUCCESS|(?:cuda|hip)(?:Success|Error\w+)")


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
        self._known = re.compile(rf"(?<![^\W_])(?:{'|'.join(map(re.escape, longest_first)) or '(?!)'})(?![^\W_])")
        self._contexts = Counter[str]()
        self._devices: dict[object, int] = {}
        self.name = cache(self.name)  # type: ignore[method-assign]

    def keeps(self, column: str) -> bool:
        return column in _COLUMNS

    def labels(self, labels: pa.Table) -> pa.Table:
        are_calls, columns = conventions.api_calls(labels), dict(zip(labels.column_names, labels.columns, strict=True))
        rows = zip(*(labels[name].to_pylist() for name in ("name", "file", "activity")), are_calls, strict=True)
        columns["name"] = pa.array([self._zone_name(*row) for row in rows], TEXT)
        columns |= {name: pa.nulls(len(labels), labels[name].type) for name in ("file", "line", "function")}
        columns |= {name: each_text(labels[name], self.name) for name in ("category", "api_kind")}
        columns["operation"] = each_text(labels["operation"], self._call_name)
        columns["status"] = each_text(labels["status"], lambda status: status if _STATUS.fullmatch(status) else None)
        return pa.table(columns, labels.schema)

    def context(self, row: dict[str, Any]) -> dict[str, Any]:
        """A process may be named by its file, its host or its command line, so it gets a number."""
        noun = "GPU" if row["kind"] == "gpu" else "process"
        name = f"{noun} {self._contexts[noun]}"
        self._contexts[noun] += 1
        kept = {fact: row[fact] for fact in _CONTEXT_FACTS} | {"api": row["api"] and self.name(row["api"])}
        if device := row["device"]:
            scope = None if device.startswith(("uuid:", "pci:")) else row["recording"]
            kept["device"] = f"uuid:{self._devices.setdefault((row['host'], scope, device), len(self._devices))}"
        return kept | {"name": name if row["rank"] is None else f"rank {row['rank']}: {name}", "source": SOURCE}

    def track(self, row: dict[str, Any]) -> dict[str, Any]:
        is_number = (row["native_id"] or "").isdecimal()
        return row | {"name": self.name(row["name"]), "native_id": row["native_id"] if is_number else None}

    def name(self, name: str) -> str:
        if self._hides_names:
            return name if _STANDARD.fullmatch(name) else self._hashed("name", name)
        name = _PATH.sub(lambda path: self._hashed("file", path[0]), name)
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

    def _zone_name(self, name: str, file: str | None, activity: str | None, is_call: bool) -> str:
        if not self._hides_names:
            return self.name(name.replace(file, self._hashed("file", file)) if file and "." in file else name)
        if activity and (kernel := _LIBRARY_KERNEL.match(name)):
            # Its template arguments may be the user's own types.
            return name if kernel[0] == name else f"{kernel[0]}<{self._hashed('name', name)}>"
        return name if re.fullmatch(_OPERATOR, name) else self._call_name(name) if is_call else self.name(name)

    def _call_name(self, name: str) -> str:
        return name if re.fullmatch(_CALL, name) else self.name(name)

    def _hashed(self, sort: str, text: str) -> str:
        """In letters, since digits would pass for a counter or an address, and be grouped."""
        digest = hashlib.blake2b(text.encode(), digest_size=12, key=self._key).digest()
        return f"{sort}_{''.join(chr(ord('g') + byte % 20) for byte in digest)}"
