"""Labels, and the categories of zonestore's own that state what Perfetto has no field for."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from zonestore.formats.apis import declare_calls
from zonestore.formats.arguments import blank_as_null
from zonestore.formats.manifest import Restorer, facts_of
from zonestore.formats.perfetto.producers import PRODUCERS
from zonestore.formats.perfetto.producers.producer import Producer, Rule
from zonestore.formats.perfetto.records import KERNEL_CATEGORIES, OWN_PREFIX, Work
from zonestore.formats.rocm import kinds as rocprofiler
from zonestore.ingest import Ingest
from zonestore.ingest.roles import activities_of, roles_of
from zonestore.model.zone_event import ACTIVITIES, API, KINDS, ROLES, TEXT
from zonestore.native.arrays import Ints, Mask, to_arrow, to_numpy

FLAGS = tuple(OWN_PREFIX + word for word in (*KINDS, "leaf", *ROLES, *ACTIVITIES))

_OWN = "(?:^|,)" + OWN_PREFIX.replace(".", r"\.")
_CALL = "call"
_COPIES = tuple(category for producer in PRODUCERS for category in producer.copies)


def add_labels(
    ingest: Ingest,
    labels: NDArray[Any],
    locations: NDArray[Any],
    strings: pa.Array,
    producers: Sequence[Producer],
    restorer: Restorer | None,
) -> tuple[int, bool]:
    """Returns the id of the first, and whether any is an API call."""
    nothing = pa.scalar(None, TEXT)
    work, names = labels["work"], ingest.text(strings.take(labels["name"].copy()))
    common = described(ingest, labels, locations, strings)
    categories = common.pop("category").fill_null("")

    def stated(words: tuple[str, ...]) -> pa.Array:
        """Which of the words a category of zonestore's own gives, or null."""
        return pc.struct_field(pc.extract_regex(categories, f"{_OWN}(?P<word>{'|'.join(words)})(?:,|$)"), 0)

    roles = pc.coalesce(
        stated(ROLES),
        _first_met((rule for one in producers for rule in one.roles.items()), names, categories),
        roles_of(names),
    )
    is_gpu_work = (work >= Work.KERNEL) & (work <= Work.STAGE) & to_numpy(pc.equal(roles, "work"))
    guessed = _activities(names, categories)
    api_kinds = _first_met((rule for one in producers for rule in one.calls.items()), names, categories)
    # A marked range is named by its message.
    is_message = pc.and_not(pc.equal(api_kinds, "MARKER_CORE_API"), pc.starts_with(names, "roctx"))
    calls = {"api_kind": api_kinds, "operation": pc.if_else(is_message, nothing, names)}
    flat_stages = _has_category(categories, [kind for one in producers for kind in one.flat_stages])
    if restorer:
        numbers = pc.struct_field(pc.extract_regex(categories, rf"{_OWN}{_CALL}(?P<number>\d{{1,9}})(?:,|$)"), 0)
        calls |= restorer.facts(to_numpy(numbers.cast(pa.int32())))
    first = ingest.add_labels(
        names,
        category=blank_as_null(pc.replace_substring_regex(categories, f"{_OWN}[a-z0-9]+", "")),
        role=roles,
        activity=pc.if_else(is_gpu_work, pc.coalesce(stated(ACTIVITIES), guessed), nothing),
        leaf=(work == Work.KERNEL) | ((work == Work.STAGE) & flat_stages) | to_numpy(stated(("leaf",)).is_valid()),
        **common,
        **calls,
    )
    if has_calls := api_kinds.null_count < len(api_kinds):
        _declare_kinds(ingest, api_kinds, calls["operation"])
    return first, has_calls


def described(ingest: Ingest, labels: NDArray[Any], locations: NDArray[Any], strings: pa.Array) -> dict[str, pa.Array]:
    """The category and the source location of some labels."""
    sources = locations[labels["location"]]
    ids = {"category": labels["category"], "file": sources["file"], "function": sources["function"]}
    texts = {name: blank_as_null(ingest.text(strings.take(own.copy()))) for name, own in ids.items()}
    return texts | {"line": to_arrow(sources["line"], sources["line"] != 0)}


def with_calls(labels: pa.Table) -> tuple[pa.Table, pa.Table]:
    """The labels with a further category on API calls, which numbers a row of the second table."""
    numbers, facts = facts_of(labels, API.names)
    own = pa.array([None, *(f"{OWN_PREFIX}{_CALL}{number}" for number in range(1, len(facts)))], TEXT).take(numbers)
    both = pc.binary_join_element_wise(labels["category"], own, pa.scalar(",", TEXT))
    categories = pc.coalesce(both, labels["category"], own)
    return labels.set_column(labels.column_names.index("category"), "category", categories), facts


def flags_of(labels: pa.Table) -> tuple[Ints, Ints]:
    """For each label, on a CPU and on a GPU: a bit for each of `FLAGS` without which it would be read otherwise."""
    names, categories = labels["name"], labels["category"].fill_null("")

    def flag(word: str, wanted: Mask | bool) -> Ints:
        return np.left_shift(wanted, FLAGS.index(OWN_PREFIX + word), dtype=np.int32)

    def unguessed(column: str, guesses: pa.Array, words: tuple[str, ...]) -> Ints:
        stated = pc.if_else(pc.equal(labels[column], guesses), pa.scalar(None, TEXT), labels[column])
        return np.sum([flag(word, to_numpy(pc.equal(stated, word))) for word in words], axis=0)

    common = flag("leaf", to_numpy(labels["leaf"])) | unguessed("role", roles_of(names), ROLES)
    seems_gpu = to_numpy(pc.is_in(categories, pa.array([*KERNEL_CATEGORIES, OWN_PREFIX + "gpu"], TEXT)))
    activity = unguessed("activity", _activities(names, categories), ACTIVITIES)
    return common | flag("cpu", seems_gpu), common | flag("gpu", True) | activity


def _declare_kinds(ingest: Ingest, api_kinds: pa.Array, operations: pa.Array) -> None:
    declare_calls(ingest, api_kinds, operations)
    calls = pa.table([api_kinds, operations], ["kind", "operation"]).drop_null()
    found = calls.group_by("kind", use_threads=False).aggregate([("operation", "distinct")])
    called = dict(zip(found["kind"].to_pylist(), found["operation_distinct"].to_pylist(), strict=True))
    if set(api_kinds.unique().to_pylist()).intersection(rocprofiler.ROCM_7["buffer"]):
        ingest.kinds.update({name: rocprofiler.built_in(kinds, called) for name, kinds in rocprofiler.ROCM_7.items()})


def _activities(names: pa.Array, categories: pa.Array) -> pa.Array:
    return pc.if_else(_has_category(categories, _COPIES), "memory", activities_of(names))


def _has_category(categories: pa.Array, wanted: Sequence[str]) -> Mask:
    if not wanted:
        return np.zeros(len(categories), bool)
    return to_numpy(pc.match_substring_regex(categories, f"(?:^|,)(?:{'|'.join(map(re.escape, wanted))})(?:,|$)"))


def _first_met(rules: Iterable[tuple[str, Rule]], names: pa.Array, categories: pa.Array) -> pa.Array:
    """For each label, the word of the first rule that it meets, or null."""
    distinct = categories.dictionary_encode()
    words: list[str | None] = [None]
    met = np.zeros(len(names), np.int32)
    for word, rule in rules:
        has_category = _has_category(distinct.dictionary, rule.categories)
        if has_category.any():
            rows = np.flatnonzero(has_category[to_numpy(distinct.indices)] & (met == 0))
            met[rows[to_numpy(pc.match_substring_regex(names.take(rows), rule.name))]] = len(words)
            words.append(word)
    return pa.array(words, TEXT).take(met)
