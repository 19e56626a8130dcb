"""Write one or more traces as one file. With filters, only the zones that pass them are written.

If OUT ends in /, it is a folder, and gets a .zones file for each input.
"""

import argparse
from pathlib import Path

from zonestore.cli import options, output
from zonestore.files import saving
from zonestore.files.inputs import shape_of
from zonestore.model.errors import OutputError
from zonestore.model.notes import note
from zonestore.store.remote import Url

USAGE = "IN... OUT"
EXAMPLE = "zonestore convert run.tracy run.zones"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("traces", nargs="+", metavar="IN", help="files, folders or patterns; - is standard input")
    parser.add_argument("output", metavar="OUT", help="its suffix picks the format; a further .gz or .zst compresses")
    parser.add_argument("--to", choices=saving.OUTPUT_FORMATS, type=str.lower, help="the format, whatever the suffix")
    options.add_filters(parser)
    options.add_input_options(parser)


def run(arguments: argparse.Namespace) -> None:
    from zonestore.analysis.search import search
    from zonestore.render.views import skipped_text

    _refuse_a_forgotten_output(arguments.traces, arguments.output)
    selection = options.selection(arguments)
    format = saving.output_format(arguments.output, arguments.to)
    if url := Url.parse(arguments.output):
        url.check_bucket()
    draft = None if selection else saving.draft_of(arguments.output, format, arguments.resources)
    dataset = options.opened(arguments, converting=True, draft=draft)
    saving.save(dataset, selection, arguments.output, format, draft)
    if selection and not search(dataset, selection, limit=1).num_rows:
        output.note_nothing(dataset, selection)
    if dataset.skipped:
        note(f"not kept, as they are no zones: {skipped_text(dataset.skipped)}")


def _refuse_a_forgotten_output(traces: list[str], output: str) -> None:
    """The shell would turn `convert job/*.json` into a command that overwrites the last rank."""
    if len(traces) > 1 and set(map(shape_of, traces)) == {shape_of(output)} and Path(output).is_file():
        raise OutputError(f"{output}: is named like the inputs, so OUT seems to be missing; to replace it, remove it")
