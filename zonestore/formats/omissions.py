"""For writers: the parts of a trace that many formats cannot hold, each named only if the trace has it."""

from zonestore.formats.export import Export
from zonestore.model.times import LOST, OPEN


def incomplete_zones(export: Export) -> list[str]:
    return ["incomplete zones"] if {OPEN, LOST} & set(export.paths["ending"].unique().to_pylist()) else []


def side_tables(export: Export) -> list[str]:
    """What a trace knows besides its zones."""
    facts = {"hosts": "host", "ranks": "rank", "GPU APIs": "api", "clock epochs": "epoch_ns"}
    known = {name: export.contexts[column].null_count < len(export.contexts) for name, column in facts.items()}
    present = {"frames": export.frames.num_rows, "flows": export.flows.num_rows} | known
    return [name for name, there in present.items() if there]
