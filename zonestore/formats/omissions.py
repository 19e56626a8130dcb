"""For writers: the parts of a trace that many formats cannot hold, each named only if the trace has it."""

from zonestore.formats.export import Export
from zonestore.model.times import LOST, OPEN


def incomplete_zones(export: Export) -> list[str]:
    return ["incomplete zones"] if {OPEN, LOST} & set(export.paths["ending"].unique().to_pylist()) else []


def sync_edges(export: Export) -> list[str]:
    return ["sync edges"] if export.syncs.num_rows else []


def edges(export: Export) -> list[str]:
    """Those other than launches."""
    return ["flows"][: export.flows.num_rows] + sync_edges(export)


def side_tables(export: Export) -> list[str]:
    """What a trace knows besides its zones."""
    facts = {"hosts": "host", "ranks": "rank", "GPU APIs": "api", "clock epochs": "epoch_ns"}
    known = {name: export.contexts[column].null_count < len(export.contexts) for name, column in facts.items()}
    return ["frames"][: export.frames.num_rows] + edges(export) + [name for name, there in known.items() if there]
