"""Fills the template of `docs/reference.md`, the record of the public interface."""

from pathlib import Path
from string import Template

from reference import commands, library, results
from reference.markdown import code, paragraph

from zonestore.inputs.cache.folder import CACHE_VARIABLE
from zonestore.inputs.opening import MERGE_STREAMS_VARIABLE
from zonestore.model.warnings import Problem
from zonestore.runtime.pool import THREADS_VARIABLE

PAGE = Path(__file__).parents[2] / "docs/reference.md"


def page():
    parts = {
        "library": library.library(),
        "errors": library.errors(),
        "commands": commands.commands(),
        "filters": commands.filters(),
        "input_options": commands.input_options(),
        "output_formats": commands.output_formats(),
        "zone_columns": results.zone_columns(),
        "row_columns": results.row_columns(),
        "object_keys": results.object_keys(),
        "values": results.values(),
        "warning_codes": [paragraph(code(sorted(problem.code for problem in Problem)))],
        "merge_streams": [MERGE_STREAMS_VARIABLE],
        "cache": [CACHE_VARIABLE],
        "threads": [THREADS_VARIABLE],
    }
    template = Template(Path(__file__).with_name("template.md").read_text(encoding="utf-8"))
    return template.substitute({name: "\n\n".join(blocks) for name, blocks in parts.items()})
