"""Write one or more traces as one file. With filters, only the zones and other records that pass them are written.

If OUT ends in /, it is a folder, and gets a .zones file for each input.
An existing trace is replaced only if zonestore converted it, so forgetting OUT cannot overwrite a capture.
"""

import argparse

from zonestore.cli import options, output
from zonestore.inputs.recordings import OWN_FORMAT
from zonestore.outputs import saving
from zonestore.query.query import Query
from zonestore.query.scan import further_layers, selects_any
from zonestore.render import units
from zonestore.runtime.notes import note

USAGE = "IN... OUT"
EXAMPLE = "zonestore convert run.tracy run.zones"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("traces", nargs="+", metavar="IN", help="files, folders or patterns; - is standard input")
    parser.add_argument("output", metavar="OUT", help="its suffix picks the format; add .gz or .zst to compress it")
    parser.add_argument(
        "--to", choices=saving.OUTPUT_FORMATS, type=str.lower, help="write this format, whatever the suffix"
    )
    parser.add_argument("--force", action="store_true", help="replace OUT even if it may be a capture")
    parser.add_argument(
        "--redact",
        nargs="?",
        const=saving.REDACTIONS[0],
        choices=saving.REDACTIONS,
        type=str.lower,
        metavar="names",
        help="leave out arguments, messages, paths and hosts; with `names`, also hash the names of your own zones",
    )
    options.add_columns(parser)
    options.add_filters(parser)
    options.add_input_options(parser)


def run(arguments: argparse.Namespace) -> None:
    selection = options.selection(arguments)
    format = saving.output_format(arguments.output, arguments.to)
    saving.check_output(arguments.traces, arguments.output, force=arguments.force)
    is_changed = selection or arguments.columns or arguments.redact
    draft = None if is_changed else saving.draft_of(arguments.output, format, arguments.resources)
    is_whole_copy = format == OWN_FORMAT and not (selection or arguments.redact)
    dataset = options.opened(arguments, converting=True, draft=draft, keeps_imports=not is_whole_copy)
    rows = dataset.of_layer(selection.layer)
    query = Query.of(rows, selection, arguments.columns)
    saving.save(dataset, query, arguments.output, format, draft, force=arguments.force, redact=arguments.redact)
    if selection and not any(rows.each(selects_any, query)):
        if layers := further_layers(rows, query):
            note(f"no zone matches the filters, but {' and '.join(layers)} do")
        else:
            output.note_nothing(dataset, selection)
    if dataset.skipped:
        note(f"not kept: {units.counts(dataset.skipped)}")
