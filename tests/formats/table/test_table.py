import csv
import gzip
import io
import zipfile
from datetime import datetime, time, timedelta
from decimal import Decimal

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from building import Zone, budgets, build, zone_lists
from expected import SAMPLES
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import zonestore
from zonestore.formats.csv import reader as csv_reader

SUFFIXES = ["csv", "parquet", "arrow"]
AWKWARD_NAMES = ["a", "", "=1+1", "'", 'x,"y"\r\n', " é "]
PLAIN = "name,start_us,duration_us\nframe,0,10.5\ndraw,2,3\n"
PLAIN_ZONES = [("frame", 0, 10_500, 0), ("draw", 2000, 3000, 1)]


def rows(trace, *columns):
    return trace.scan().select(columns or ("name", "start_ns", "duration_ns", "depth")).collect().rows()


def everything(trace):
    return trace.scan().select(trace.schema.names).drop("path_id", "lane_id").collect()


@pytest.mark.parametrize(
    "text",
    [
        PLAIN,
        "\ufeff" + PLAIN.replace("\n", "\r\n"),
        PLAIN.replace("\n", "\r"),
        PLAIN.replace(",", ";").replace(".", ","),
        PLAIN.replace(",", "\t").rstrip(),
        "My profile\n\n" + PLAIN.replace("\ndraw", "\n,,\n\ndraw") + PLAIN.splitlines()[0],
        "Zone , Start Time (ms), End [s]\n frame , 0, 1.05e-5\ndraw,0.002,0.000005,\n",
        'event,beginNs,elapsed,\nframe,0,10.5 us\ndraw,"2,000",3\N{MICRO SIGN}s,\n',
        "[run 5]\n" + PLAIN,
        'start_us, duration_us, name\n0, 10.5, "frame"\n2, 3, "draw"\n',
        "name,start,duration\nframe,0:00:00,0 days 00:00:00.000010500\ndraw,00:00:00.000002,0:00:00.000003\n",
        gzip.compress(PLAIN.encode(), mtime=0),
    ],
)
def test_a_csv_file_reads_the_same_however_it_was_saved(open_csv, text):
    trace = open_csv(text)
    assert rows(trace) == PLAIN_ZONES
    assert trace.schema.names == zonestore.ZoneEvent.names
    assert not trace.warnings


@given(st.integers(-(2**61), 2**61), st.sampled_from([("ns", 0), ("us", 3), ("ms", 6), ("s", 9)]))
@settings(max_examples=25)
def test_decimal_times_are_exact(open_csv, start_ns, unit):
    text = f"name,start,dur\na,{Decimal(start_ns).scaleb(-unit[1]):f},0\n"
    assert rows(open_csv(text, time_unit=unit[0]), "start_ns") == [(start_ns,)]


def test_a_time_without_a_unit_is_refused_with_the_option(cli, tmp_path):
    (tmp_path / "t.csv").write_text("name,start,duration_ms\na,1,2\n")
    refused = cli("stats", tmp_path / "t.csv")
    assert (refused.status, "'start'" in refused.err, "--time-unit" in refused.err) == (2, True, True)
    [zone] = cli("search", tmp_path / "t.csv", "--time-unit", "us", "--format", "json").json
    assert (zone["start_ns"], zone["duration_ns"]) == (1000, 2_000_000)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name,start_ns,duration_ns\na,soon,1\n", "'soon' in the column 'start_ns'"),
        ("name,start_ns,duration_ns\na,1.70001E+18,1\n", "spreadsheet"),
        ('name,start_ms,duration_ms\na,"1,234",1\n', "two ways"),
        ("name,start_s,duration_s\na,1e300,1\n", "too large for a time"),
        ("name,start_s,duration_s\na,1700000000000000,1\n", "'start_s'"),
        ("name,kind,start_ns,end_ns\na,gpu,1,2\nb,cpu.,1,2\n", "'cpu.', which is neither"),
        ("name,start_ns,size\na,1,2\n", "a duration or an end"),
        ("name,t0,t1\na,1,2\n", "no column for a start"),
        ("name,start,end\na,10:00.5,10:01.5\n", "'10:00.5' in the column 'start'"),
        ("name;start (\N{MICRO SIGN}s);end (\N{MICRO SIGN}s)\na;1;2\n".encode("cp1252"), "not UTF-8"),
        ('start_ns,end_ns,name\n1,2,"a\n3,4,b\n', "never closed"),
        ('name,start_ns,end_ns\na,1,2\n"b,3,4\nc,5,6\n', "never closed"),
    ],
)
def test_what_cannot_be_read_is_refused_with_the_cause(open_csv, text, message):
    with pytest.raises(zonestore.InputError, match=message):
        open_csv(text)


def test_an_excel_workbook_is_refused_with_the_way_out(open_csv):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as workbook:
        for name in ("[Content_Types].xml", "xl/workbook.xml"):
            workbook.writestr(name, "")
    with pytest.raises(zonestore.InputError, match="save the sheet as CSV"):
        open_csv(content.getvalue())


@pytest.mark.parametrize(
    ("cell", "start_ns"),
    [
        ("1 day, 2:03:04.5", 93_784_500_000_000),
        ("23:59:59.999999999", 86_400 * 10**9 - 1),
        ("1970-01-02 00:00:00,123", 86_400_123_000_000),
    ],
)
def test_times_are_read_as_python_prints_them(open_csv, cell, start_ns):
    trace = open_csv(f'name,start,end\na,"{cell}",\nb,"{cell}","{cell}"\n')
    assert set(rows(trace, "start_ns", "duration_ns")) == {(start_ns, None), (start_ns, 0)}


def test_a_time_of_day_counts_from_midnight():
    table = pa.table({"name": ["a"], "start": [time(1)], "end": [time(1, 0, 2)]})
    assert rows(zonestore.open(table)) == [("a", 3600 * 10**9, 2 * 10**9, 0)]


@pytest.mark.parametrize("units", [",us,us", "-,[us],[us]"])
def test_a_row_of_units_is_no_zone(open_csv, units):
    trace = open_csv(PLAIN.replace("\n", f"\n{units}\n", 1))
    assert (rows(trace), [warning.code for warning in trace.warnings]) == (PLAIN_ZONES, ["row_without_start"])


@pytest.mark.parametrize(
    ("title", "column"), [("path", "path"), ("track_id", "track_id_"), ("start", "start_"), ("end", "end_")]
)
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_further_column_may_have_any_title(folder, open_csv, title, column, suffix):
    trace = open_csv(f"{title},name,start_ns,duration_ns\nsrc/a.c,a,1,2\n")
    trace.save(folder / f"titled.{suffix}")
    for each in (trace, zonestore.open(folder / f"titled.{suffix}")):
        assert rows(each, column, "start_ns", "duration_ns") == [("src/a.c", 1, 2)]


def test_rows_that_are_dropped_or_repaired_are_reported(open_csv):
    trace = open_csv("name,start_ns,end_ns\nback,5,4\nopen,6,\nTotal,,9\nwide,1,2,3\n")
    assert rows(trace, "name", "complete") == [("back", False), ("open", False)]
    assert {w.code for w in trace.warnings} == {"negative_duration", "row_without_start", "unreadable_row"}


@pytest.mark.parametrize(
    ("last", "dropped"), [("Total,3,30", "total_row"), (",3,30", "total_row"), (",-,-", "row_without_start")]
)
def test_a_row_of_totals_is_told_from_a_zone_of_that_name(open_csv, last, dropped):
    text = "name,start_ns,duration_ns\na,1,10\nb,2,20\n"
    assert rows(open_csv(text + "Total,3,5"), "name") == [("a",), ("b",), ("Total",)]
    trace = open_csv(text + last)
    assert rows(trace, "name") == [("a",), ("b",)]
    assert dropped in {warning.code for warning in trace.warnings}


def test_further_columns_become_typed_extensions_of_the_contexts_that_use_them(open_csv, monkeypatch):
    monkeypatch.setattr(csv_reader, "BLOCK_BYTES", 16)
    trace = open_csv(
        "name,kind,tid,start_ns,duration_ns,bytes,load,code,hot,role,correlation_id\n"
        'launch,CPU,1,0,9,,1,7,true,boss,4\n"two\nlines",GPU,7,5,9,64,0.5,007,false,,4\ninner,gpu,7,6,1,8,,,,,\n'
    )
    assert rows(trace, "name", "track", "depth", "bytes", "load", "code", "hot", "role_", "launcher_id") == [
        ("launch", "1", 0, None, 1.0, "7", True, "boss", None),
        ("two\nlines", "7", 0, 64, 0.5, "007", False, None, 0),
        ("inner", "7", 0, 8, None, None, None, None, None),
    ]
    assert ["bytes" in context.extensions for context in trace.contexts] == [False, True]


@pytest.mark.parametrize("convert", [lambda frame: frame, pl.DataFrame.lazy, pl.DataFrame.to_arrow])
def test_a_data_frame_opens_with_the_units_of_its_types(convert):
    frame = pl.DataFrame(
        {
            "name": pl.Series(["a"], dtype=pl.Categorical),
            "start": [datetime(1970, 1, 2)],
            "duration": [timedelta(milliseconds=3)],
            "args": [{"n": 1}],
            "load": pl.Series([0.5], dtype=pl.Float32),
        }
    )
    trace = zonestore.open(convert(frame))
    assert rows(trace, "name", "start_ns", "duration_ns", "args") == [("a", 86_400 * 10**9, 3_000_000, '{"n":1}')]
    assert trace.schema.field("load").type == pa.float32()


def test_a_float_is_read_as_the_decimal_that_it_shows():
    table = pa.table({"name": ["a"], "start": [1700000000.123456], "end": [1700000000.2]})
    assert rows(zonestore.open(table, time_unit="s")) == [("a", 1700000000123456000, 76544000, 0)]


@pytest.mark.parametrize("suffix", SUFFIXES)
@settings(max_examples=15)
@given(zones=zone_lists(base=10**18, names=AWKWARD_NAMES, as_imported=True), budget=budgets)
def test_an_export_reads_back_as_the_same_trace(folder, suffix, zones, budget):
    trace = build(folder / "built.zones", zones, budget)
    trace.save(folder / f"flat.{suffix}")
    back = zonestore.open(folder / f"flat.{suffix}")
    # The builder gives GPU work no activity, and an import does.
    assert_frame_equal(*(everything(each).drop("activity", strict=False) for each in (back, trace)))
    assert back.tracks == trace.tracks


@pytest.mark.parametrize("kind", ["cpu", "gpu"])
def test_concurrent_work_between_a_parent_and_its_child_reads_back(folder, kind):
    zones = [Zone("pass", 0, 10, kind=kind), Zone("copy", 1, 20, kind=kind, leaf=True), Zone("draw", 2, 3, kind=kind)]
    build(folder / "built.zones", zones).save(folder / "flat.csv")
    assert rows(zonestore.open(folder / "flat.csv"), "parent_id", "self_ns") == [(None, 7), (None, 20), (0, 3)]


@settings(max_examples=20)
@given(zones=zone_lists(), budget=budgets, chosen=st.sampled_from([{"kind": "gpu"}, {"track": "other"}, {"name": "a"}]))
def test_a_filtered_export_has_the_rows_of_a_filtered_copy(folder, zones, budget, chosen):
    trace = build(folder / "built.zones", zones, budget).filter(**chosen)
    trace.save(folder / "part.arrow")
    trace.save(folder / "part.zones")
    exported = pl.read_ipc((folder / "part.arrow").read_bytes()).drop("track_id", "lane_id")
    assert_frame_equal(exported, everything(zonestore.open(folder / "part.zones")))


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("log", ["made_pi_l0_verbose.log", "made_pi_l0_crash.log"])
def test_a_log_without_timestamps_reads_back(folder, suffix, log):
    trace = zonestore.open(SAMPLES / "sycl" / log)
    trace.save(folder / f"log.{suffix}")
    assert_frame_equal(everything(zonestore.open(folder / f"log.{suffix}")), everything(trace))


@pytest.fixture(scope="module")
def written(folder):
    with zonestore.Writer(folder / "written.zones") as out:
        host = out.context("host", host="node1")
        for name in ("-first", "second"):
            host.track("worker").add(name, -(2**61), 10, correlation_id=len(name))
        stream = out.context("GPU", "gpu", extensions={"load": pa.float64()}).track("queue", nested=True)
        stream.add("pass", 0, 100, load=1.0)
        stream.add("draw", 10, 20, load=2.0, correlation_id=6)
    return zonestore.open(folder / "written.zones")


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_extensions_and_tracks_of_one_name_read_back(folder, written, suffix):
    written.save(folder / f"written.{suffix}")
    back = zonestore.open(folder / f"written.{suffix}")
    assert_frame_equal(everything(back), everything(written))
    assert [(c.name, c.host, c.extensions, c.tracks) for c in back.contexts] == [
        (c.name, c.host, c.extensions, c.tracks) for c in written.contexts
    ]


def test_a_sorted_export_is_nested_again_by_time(written):
    back = zonestore.open(written.scan().sort("duration_ns", "id"))
    assert_frame_equal(everything(back).drop("op", "kernel_class", "host"), everything(written))


def test_a_changed_scan_keeps_the_new_values_and_none_that_they_outdate(written):
    changed = written.scan().with_columns(name=pl.lit("x"), phase=pl.lit("mine"), duration_ns=pl.lit(1))
    found = zonestore.open(changed).scan().select("stem", "phase", pl.col("end_ns") - pl.col("start_ns")).unique()
    assert found.collect().rows() == [("x", "mine", 1)]


def test_a_name_like_a_formula_stays_text_for_any_csv_reader(folder, written):
    written.save(folder / "written.csv")
    with (folder / "written.csv").open(newline="") as file:
        found = [(row["name"], row["start_ns"], row["self_ns"], row["load"]) for row in csv.DictReader(file)]
    assert found[0] == ("'-first", str(-(2**61)), "10", "")
    assert found[2:] == [("pass", "0", "80", "1.0"), ("draw", "10", "20", "2.0")]


def test_a_dash_is_not_taken_for_the_name_of_an_output(cli, folder, written):
    refused = cli("convert", folder / "written.zones", "-", "--to", "csv")
    assert (refused.status, "/dev/stdout" in refused.err) == (2, True)


def test_a_zones_file_that_lost_its_directory_is_no_table(folder, written):
    data = (folder / "written.zones").read_bytes()
    (folder / "damaged.zones").write_bytes(data[::-1].replace(b"ENOZ", b"XXXX", 1)[::-1])
    assert pq.read_table(folder / "damaged.zones").num_rows == 4
    with pytest.raises(zonestore.DamagedFileError):
        zonestore.open(folder / "damaged.zones")


def test_an_arrow_file_that_is_cut_short_is_damaged(folder, written):
    written.save(folder / "whole.arrow")
    (folder / "cut.arrow").write_bytes((folder / "whole.arrow").read_bytes()[:-40])
    with pytest.raises(zonestore.DamagedFileError, match=r"cut\.arrow"):
        zonestore.open(folder / "cut.arrow")


TEN_ROWS = "name,start_ns,duration_ns\n" + "".join(f"a,{n}000000,{n + 1}2345\n" for n in range(10))


@pytest.mark.parametrize(
    ("text", "zones"),
    [
        *((TEN_ROWS[:-cut], 9) for cut in (3, 6, 7, 8, 12, 16)),
        ("name,start_ns,end_ns\na,1000,1500\nb,2000,25", 1),
        ("name,start_us,duration_us\na,0,1.250\nb,2,1.500\nc,4,1.7", 2),
        (gzip.compress(TEN_ROWS.encode(), 0)[:-10], 9),
    ],
)
def test_a_row_that_is_cut_gives_no_zone(open_csv, text, zones):
    trace = open_csv(text)
    assert (len(rows(trace)), [warning.code for warning in trace.warnings]) == (zones, ["truncated"])


def test_a_last_row_that_may_be_whole_is_kept_with_a_note(open_csv, caplog):
    trace = open_csv(TEN_ROWS.rstrip())
    assert (rows(trace)[-1][2], trace.warnings, "no line end" in caplog.text) == (102345, [], True)


def test_a_short_id_in_the_last_row_is_no_cut(open_csv):
    text = "name,start_us,duration_us,tid\n" + "a,1,2,4711\n" * 9 + "b,1,2,7"
    assert len(rows(open_csv(text))) == 10


@pytest.mark.parametrize(
    ("titles", "cells"),
    [
        ("rank", "{}"),
        ("Host Name", "node{}"),
        ("thread_name,tid", "worker,{}"),
        ("process,pid", "python,{}"),
        ("tid,pid", "1,{}"),
        ("worker", "w{}"),
    ],
)
def test_every_column_that_names_a_process_or_a_thread_keeps_rows_apart(open_csv, titles, cells):
    lines = [f"step,{5 * n},{100 - 10 * n},{cells.format(n)}\n" for n in range(3)]
    trace = open_csv(f"name,start_ns,duration_ns,{titles}\n" + "".join(lines))
    assert rows(trace, "self_ns", "depth") == [(100, 0), (90, 0), (80, 0)]


def test_rank_and_host_are_the_contexts(open_csv):
    trace = open_csv("name,start_ns,duration_ns,rank,host\na,0,9,3,node1\na,0,7,4,node2\n")
    assert [(context.rank, context.host) for context in trace.contexts] == [(3, "node1"), (4, "node2")]
    assert trace.stats(rank=4)["total_ns"].item() == 7


def test_stated_parents_and_launchers_are_believed(open_csv):
    trace = open_csv(
        "id,parent_id,launcher_id,kind,name,start_ns,duration_ns\n"
        "k,,q,gpu,kernel,50,5\n"
        "q,r,,cpu,query,20,30\n"
        "r,,,cpu,request,0,100\n"
        "t,,,cpu,timer,10,80\n"
    )
    assert sorted(trace.search(stack=True).select("stack", "self_ns").rows()) == [
        (["request"], 70),
        (["request", "query"], 30),
        (["request", "query", "kernel"], 5),
        (["timer"], 80),
    ]


def test_a_device_separates_only_the_rows_of_gpus(open_csv):
    trace = open_csv("kind,device,name,start_ns,duration_ns\n" + "cpu,0,a,0,9\ncpu,1,a,1,5\ngpu,0,k,0,9\ngpu,1,k,0,9\n")
    assert [context.name for context in trace.contexts] == ["CPU", "GPU 0", "GPU 1"]


def test_the_ids_of_spans_count_within_their_trace(open_csv):
    lines = "x,1,,a,0,100\nx,2,1,b,10,20\ny,1,,c,50,100\ny,2,1,d,60,50\n"
    trace = open_csv("trace_id,span_id,parent_span_id,name,start_ns,duration_ns\n" + lines)
    assert sorted(rows(trace, "name", "self_ns")) == [("a", 80), ("b", 20), ("c", 50), ("d", 50)]


def test_a_parent_that_became_a_float_is_found(open_csv):
    trace = open_csv("id,parent_id,name,start_ns,duration_ns\n70000000001,,a,0,9\n2,70000000001.0,b,0,5\n")
    assert rows(trace, "depth") == [(0,), (1,)]


def test_parents_that_form_a_cycle_are_refused(open_csv):
    with pytest.raises(zonestore.InputError, match="cycle"):
        open_csv("id,parent_id,name,start_ns,duration_ns\n1,2,a,0,9\n2,1,b,0,9\n")


@pytest.mark.parametrize(("start_ms", "depths"), [(70, [0, 0, 0]), (99, [0, 1, 0])], ids=["crossing", "rounded"])
def test_rows_that_cross_are_not_taken_for_one_thread(open_csv, start_ms, depths):
    trace = open_csv(f"name,start_ms,duration_ms\na,0,100\nb,10,20\nc,{start_ms},50\n")
    assert trace.search()["depth"].to_list() == depths
