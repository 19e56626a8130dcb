import io

import polars as pl
import pytest

import zonestore

TIMES = "name,start_ns,duration_ns"


def two_rows(titles, cells):
    return f"{TIMES},{titles}\nouter,0,9,{cells}\ninner,1,2,{cells}\n"


def places(trace, *columns):
    return trace.search().select(columns or ("kind", "depth")).rows()


@pytest.mark.parametrize(
    ("titles", "cells"),
    [
        *(("device", name) for name in ("cuda:0", "GPU 1", "/device:GPU:0", "NVIDIA A100", "H100", "Tesla T4", "mps")),
        *(("Device", name) for name in ("AMD Instinct MI300X", "gfx90a", "Adreno (TM) 740", "DeviceType.CUDA")),
        *(("device", name) for name in ("RX 7900 XTX", "Arc A770", "GB10", "H20-3e", "Gaudi2")),
        ("gpu_id", "0"),
        ("gpu,stream", "0,7"),
        ("cudaStream", "0"),
        ("hip_stream", "0x0"),
        ("stream", "CUDA stream 7"),
        ("device,stream", "cuda:0,7"),
        ("stream,grid_x", "7,64"),
        ("kind,device", "gpu,Pixel 7"),
        ("kind,device", "kernel,cuda:0"),
    ],
)
def test_a_row_on_a_gpu_or_its_stream_is_gpu_work(open_csv, titles, cells):
    assert places(open_csv(two_rows(titles, cells))) == [("gpu", 0), ("gpu", 0)]


@pytest.mark.parametrize(
    ("titles", "cells"),
    [
        *(("device", name) for name in ("cpu", "Pixel 7", "Galaxy A10", "Xiaomi Mi 11", "Tesla Model 3", "sda1", "")),
        ("device", "AMD Ryzen 7 with Radeon Graphics"),
        ("device_id", "83749201"),
        ("device_id,device_type", "3,phone"),
        *(("stream", name) for name in ("video", "orders-3", "stdout", "-1", "-1.0", "N/A")),
        ("device,stream", "Pixel 7,0"),
        ("device,stream", "cpu,7"),
        ("gpu", "37.5"),
        ("gpu", "false"),
        ("queue", "3"),
        ("kind,device", "cpu,cuda:0"),
        ("kind,stream", ",7"),
    ],
)
def test_other_devices_and_streams_make_no_gpu_work(open_csv, titles, cells):
    assert places(open_csv(two_rows(titles, cells))) == [("cpu", 0), ("cpu", 1)]


@pytest.mark.parametrize(
    ("titles", "cells"),
    [
        *(("device", name) for name in ("0", "A10", "Apple M2", "NVIDIA Jetson Orin", "gpu-node-3")),
        ("stream", "7"),
        ("stream", "7.0"),
        ("gpu", "85"),
        ("gpu", "1"),
        ("Stream ID", "7"),
        ("tid,stream", "1,compute"),
        ("device,stream", "0,7"),
        ("device,cuda_stream", "cpu,7"),
        ("device,gpu", "Pixel 7,Mali-G710"),
    ],
)
def test_a_table_that_could_be_read_both_ways_is_refused(open_csv, titles, cells):
    with pytest.raises(zonestore.InputError, match="could be CPU or GPU work; add a column 'kind'"):
        open_csv(two_rows(titles, cells))


@pytest.mark.parametrize("form", ["csv", "frame", "parquet"])
def test_each_row_has_its_own_kind_device_and_stream(open_csv, form):
    frame = pl.DataFrame(
        {
            "name": ["step", "launch", "gemm", "Memcpy HtoD", "gemm"],
            "start_ns": [0, 1, 2, 3, 4],
            "duration_ns": [20, 2, 9, 2, 2],
            "device": pl.Series([None, "cpu", "cuda:0", "cuda:0", "cuda:1"], dtype=pl.Categorical),
            # As pandas holds numbers with gaps.
            "cuda_stream": [float("nan"), None, 7.0, 13.0, 7.0],
            "correlation_id": [None, 5, 5, None, None],
        }
    )
    frame.write_parquet(parquet := io.BytesIO())
    trace = (
        zonestore.open(frame)
        if form == "frame"
        else open_csv(frame.write_csv() if form == "csv" else parquet.getvalue())
    )
    assert places(trace, "context", "track", "depth", "activity", "launcher_id") == [
        ("CPU", "main", 0, None, None),
        ("CPU", "main", 1, None, None),
        ("GPU cuda:0", "7", 0, "compute", 1),
        ("GPU cuda:0", "13", 0, "memory", None),
        ("GPU cuda:1", "7", 0, "compute", None),
    ]
    assert [context.device for context in trace.contexts] == [None, "GPU 0", "GPU 1"]


@pytest.mark.parametrize(
    ("titles", "cells", "device"),
    [
        ("pid,gpu_id", "5,1", "GPU 1"),
        ("rank,device", "5,cuda:0", None),
        ("device", "NVIDIA A100", None),
        ("rank,device", "5,GPU-0A1B2C3D-0000-1111-2222-333344445555", "uuid:0a1b2c3d-0000-1111-2222-333344445555"),
    ],
)
def test_a_context_has_a_physical_gpu_only_where_the_table_shows_it(open_csv, titles, cells, device):
    assert [context.device for context in open_csv(two_rows(titles, cells)).contexts] == [device]


def test_a_stream_is_kept_beside_the_thread_that_launched_it(open_csv):
    trace = open_csv(f"{TIMES},tid,stream_id,device\na,0,9,,7,cuda:0\nb,1,2,100,8,cuda:0\n")
    assert places(trace, "track", "stream") == [("7", "7"), ("100", "8")]


SHARED_GPU = f"{TIMES},pid,gpu_id\na,0,9,1,0\nb,5,9,2,0\nc,0,9,2,1\n"


@pytest.mark.parametrize("suffix", ["csv", "parquet", "arrow"])
def test_an_export_keeps_which_contexts_share_a_gpu(folder, open_csv, suffix):
    open_csv(SHARED_GPU).save(folder / f"shared.{suffix}")
    back = zonestore.open(folder / f"shared.{suffix}")
    assert [context.device for context in back.contexts] == ["GPU 0", "GPU 0", "GPU 1"]
    assert sorted(back.gpu().devices.select("contexts", "busy_ns").rows()) == [(1, 9), (2, 14)]
    assert "context_device" not in back.schema.names


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_the_gpus_of_two_recordings_stay_apart_in_an_export(tmp_path, suffix):
    for pid in (1, 2):
        (tmp_path / f"{pid}.csv").write_text(f"{TIMES},pid,gpu_id\na,{pid},9,{pid},0\n")
    zonestore.open([tmp_path / "1.csv", tmp_path / "2.csv"]).save(tmp_path / f"both.{suffix}")
    assert (
        zonestore.open(tmp_path / f"both.{suffix}").gpu().devices.select("contexts", "busy_ns").rows() == [(1, 9)] * 2
    )


def test_joined_exports_share_no_gpu(folder, open_csv):
    open_csv(SHARED_GPU).save(folder / "one.csv")
    one = pl.read_csv(folder / "one.csv")
    joined = zonestore.open(pl.concat([one.with_columns(rank=rank) for rank in (0, 1)]))
    assert [context.device for context in joined.contexts] == [None] * 6
