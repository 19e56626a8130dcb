"""Makes ingest labels of the parser's."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from zonestore.formats.perfetto.records import OWN_PREFIX, Work
from zonestore.ingest import Ingest
from zonestore.ingest.roles import activities_of, roles_of
from zonestore.model.arrays import to_arrow, to_numpy
from zonestore.model.zone_event import ACTIVITIES, ROLES, TEXT

_OWN = "(?:^|,)" + OWN_PREFIX.replace(".", r"\.")
_COPY_CATEGORY = r"(?:^|,)(?:rocm_)?memory_copy(?:,|$)"


def add_labels(ingest: Ingest, labels: NDArray[Any], locations: NDArray[Any], strings: pa.Array) -> int:
    """Returns the id of the first."""
    nothing = pa.scalar(None, TEXT)
    sources, work = locations[labels["location"]], labels["work"]
    names, categories, files, functions = (
        ingest.text(strings.take(np.ascontiguousarray(ids)))
        for ids in (labels["name"], labels["category"], sources["file"], sources["function"])
    )

    def optional(texts: pa.Array) -> pa.Array:
        return pc.if_else(pc.equal(texts, ""), nothing, texts)

    def stated(words: tuple[str, ...]) -> pa.Array:
        """Which of the words a category of zonestore's own gives, or null."""
        return pc.struct_field(pc.extract_regex(categories, f"{_OWN}(?P<word>{'|'.join(words)})(?:,|$)"), 0)

    roles = pc.coalesce(stated(ROLES), roles_of(names))
    is_gpu_work = np.isin(work, (Work.KERNEL, Work.OWN_GPU, Work.STAGE)) & to_numpy(pc.equal(roles, "work"))
    guessed = pc.if_else(pc.match_substring_regex(categories, _COPY_CATEGORY), "memory", activities_of(names))
    return ingest.add_labels(
        names,
        category=optional(pc.replace_substring_regex(categories, f"{_OWN}[a-z]+", "")),
        role=roles,
        activity=pc.if_else(is_gpu_work, pc.coalesce(stated(ACTIVITIES), guessed), nothing),
        leaf=(work == Work.KERNEL) | to_numpy(stated(("leaf",)).is_valid()),
        file=optional(files),
        function=optional(functions),
        line=to_arrow(sources["line"], sources["line"] != 0),
    )
