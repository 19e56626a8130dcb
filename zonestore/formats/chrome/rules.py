"""Applies a producer's rules and patterns to whole columns."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import cache, cached_property
from operator import attrgetter
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zonestore.formats.chrome.batch import Batch
from zonestore.formats.chrome.metadata import Thread
from zonestore.formats.chrome.producer import Rule, When
from zonestore.native.arrays import Ints, Mask, to_numpy

_OF_THREADS = {"pid": "process.pid", "tid": "tid", "process": "process.name", "thread": "name"}


class Subjects:
    """Labels, each with its thread, as rules see them. A pattern is matched once for each distinct text."""

    def __init__(
        self, texts: Callable[[str], tuple[pa.Array, Ints]], threads: Sequence[Thread], thread_of: Ints
    ) -> None:
        """`texts` gives some texts of labels by their name, and each label's position among them."""
        self.texts = cache(texts)
        self._threads = threads
        self._thread_of = thread_of
        # Rules can ask for the kind once this is set.
        self.on_device: Mask | None = None

    @classmethod
    def of_batch(cls, batch: Batch, threads: Sequence[Thread]) -> Self:
        def texts(name: str) -> tuple[pa.Array, Ints]:
            if name == "name":
                return batch.label_texts(name), np.arange(len(batch.labels.rows))
            encoded = batch.label_texts(name).dictionary_encode(null_encoding="encode")
            return encoded.dictionary, to_numpy(encoded.indices)

        return cls(texts, threads, batch.labels.rows["thread"])

    @classmethod
    def of_threads(cls, threads: Sequence[Thread], numbers: Ints) -> Self:
        """A label without texts on each of some threads."""
        return cls(lambda _: (pa.nulls(1, pa.large_binary()), np.zeros_like(numbers)), threads, numbers)

    def meeting(self, rule: Rule) -> Mask:
        met = np.zeros(len(self._thread_of), bool)
        for when in rule:
            met |= self._meeting(when)
        return met

    def first_met(self, rules: Mapping[str, Rule], choices: Sequence[str]) -> Ints:
        """For each label, the position among `choices` of the first key whose rule it meets, or -1."""
        found = np.full(len(self._thread_of), -1, np.int8)
        for key, rule in reversed(list(rules.items())):
            found[self.meeting(rule)] = choices.index(key)
        return found

    def _meeting(self, when: When) -> Mask:
        met = np.ones(len(self._thread_of), bool)
        if when.kind:
            assert self.on_device is not None
            met &= self.on_device == (when.kind == "gpu")
        for name in ("category", "detail"):
            if (pattern := getattr(when, name)) and met.any():
                distinct, codes = self.texts(name)
                texts = ((text or b"").decode(errors="replace") for text in distinct.cast("large_binary").to_pylist())
                met &= _passing(re.compile(pattern).fullmatch, texts)[codes]
        for name, attribute in _OF_THREADS.items():
            if (pattern := getattr(when, name)) and met.any():
                threads, codes = self._used_threads
                met &= _passing(re.compile(pattern).fullmatch, map(attrgetter(attribute), threads))[codes]
        if when.test and met.any():
            threads, codes = self._used_threads
            met &= _passing(when.test, threads)[codes]
        if when.name and met.any():
            distinct, codes = self.texts("name")
            met &= matches(distinct, f"^(?s:{when.name})$")[codes]
        return met & ~self.meeting(when.unless) if when.unless and met.any() else met

    @cached_property
    def _used_threads(self) -> tuple[list[Thread], Ints]:
        numbers, codes = np.unique(self._thread_of, return_inverse=True)
        return [self._threads[number] for number in numbers.tolist()], codes


def _passing(test: Callable[[Any], object], values: Any) -> Mask:
    return np.fromiter(map(bool, map(test, values)), bool)


def matches(texts: pa.Array | pa.ChunkedArray, pattern: str) -> Mask:
    return to_numpy(pc.match_substring_regex(texts, pattern))


def found_in(texts: pa.Array, pattern: str) -> pa.Array:
    """The pattern's group in each text, or null."""
    return pc.struct_field(pc.extract_regex(texts, pattern), 0)


def text_in(args: pa.Array, pattern: str) -> pa.Array:
    """The same as bytes, and without the backslashes that JSON puts before a quote, a slash or a backslash."""
    return pc.replace_substring_regex(found_in(args, pattern), r'\\([\\"/])', r"\1").cast(pa.large_binary())


def number_in(texts: pa.Array, pattern: str) -> Ints:
    """The same for at most 18 digits, or -1."""
    return to_numpy(found_in(texts, pattern).cast(pa.int64()), -1)
