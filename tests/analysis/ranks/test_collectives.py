"""The figures of collectives, against those that a simulation planted."""

import tempfile
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jobs import COLLECTIVE, event, write_pairs, write_trace
from parallel_jobs import ELEMENTS, ParallelJob

import zonestore

MS = 1_000_000


def collectives(folder, *columns, **filters):
    with zonestore.open(folder) as trace:
        return trace.collectives(**filters).select(columns).rows()


def write_calls(folder, ranks, events_of, **job):
    for rank in range(ranks):
        write_trace(folder / f"{rank}.json", events_of(rank), schemaVersion=1, distributedInfo={"rank": rank, **job})
    return folder


@settings(max_examples=12)
@given(
    st.builds(
        ParallelJob,
        **dict.fromkeys(("tensor", "data"), st.integers(1, 3)),
        pipeline=st.integers(2, 3),
        steps=st.just(2),
        jitter=st.just(0.05),
        end_jitter_ns=st.just(2000),
        skew_ns=st.sampled_from([0, 50 * MS]),
        **dict.fromkeys(("interleaved", "on_gpu", "states_hosts", "marks_steps", "one_stream"), st.booleans()),
    )
)
def test_each_group_has_the_transfers_and_the_waiting_of_its_calls(job):
    expected = {}
    with tempfile.TemporaryDirectory() as folder:
        for (sort, ranks, _), by_rank in job.write(Path(folder)).items():
            sums, durations = (
                expected.setdefault((f"{sort} {ranks[0]}", 4 * ELEMENTS[sort]), Counter()),
                by_rank.values(),
            )
            sums.update(calls=1, transfer_ns=min(durations), exposed_ns=sum(durations))
            sums.update(waiting_ns=sum(duration - min(durations) for duration in durations))
        columns = "calls", "transfer_ns", "waiting_ns", "exposed_ns"
        found = {row[:2]: row[2:] for row in collectives(folder, "group", "bytes", *columns)}
    assert found == {key: tuple(sums[name] for name in columns) for key, sums in expected.items()}


def test_unstated_groups_are_named_by_their_ranks(tmp_path):
    write_pairs(tmp_path, [10 * MS, 2 * MS, 6 * MS], 3)
    expected = [("0..1", 10, 100 * MS, 0), ("4..5", 10, 60 * MS, 0), ("2..3", 10, 20 * MS, 10 * MS)]
    assert collectives(tmp_path, "group", "calls", "transfer_ns", "waiting_ns") == expected


def test_two_unstated_groups_on_one_thread_are_told_apart(tmp_path):
    ParallelJob(2, 2, steps=8, jitter=0.05, on_gpu=False, states_groups=False).write(tmp_path)
    assert sorted(collectives(tmp_path, "group", "calls")) == [("0, 2", 8), ("0..1", 96), ("1, 3", 8), ("2..3", 96)]


@pytest.mark.parametrize(
    ("stated", "elements", "collective", "factor"),
    [
        ("allreduce", (8000, 8000), "allreduce", 2 * 3 / 4),
        ("_allgather_base", (2000, 8000), "allgather", 3 / 4),
        ("_reduce_scatter_base", (8000, 2000), "reduce_scatter", 3 / 4),
        ("all_to_allv", (8000, 8000), "all_to_all", 3 / 4),
        ("broadcast", (8000, 8000), "broadcast", 1),
        ("reduce", (8000, 8000), "reduce", 1),
    ],
)
def test_bandwidth_is_that_of_nccl_tests(tmp_path, stated, elements, collective, factor):
    """16,000 bytes pass in 1 us, on the rank that comes last."""
    args = {"Collective name": stated, "In msg nelems": elements[0], "Out msg nelems": elements[1], "dtype": "BFloat16"}
    args |= {"Group size": 4, "Process Group Name": "0", "Process Group Ranks": "[0, 1, 2, 3]"}

    def events_of(rank):
        return [event("ncclDevKernel_Generic", 1000 * rank, 4000 - 1000 * rank, "kernel") | {"args": args}]

    columns = "collective", "bytes", "transfer_ns", "waiting_ns", "algorithm_gb_per_s", "bus_gb_per_s"
    assert collectives(write_calls(tmp_path, 4, events_of), *columns) == [
        (collective, 16_000, 1000, 6000, 16, 16 * factor)
    ]


def test_an_older_pytorch_states_the_collective_and_its_size_around_the_launch(tmp_path):
    def events_of(rank):
        return [
            event("nccl:all_to_all", 0, 900) | {"args": {"Input Dims": [[3, 1000]], "Input type": ["long int"]}},
            event("cudaLaunchKernel", 100, 100, "cuda_runtime", 1),
            event(
                "ncclKernel_SendRecv_RING_SIMPLE", 1000 + 7_625_000 * rank, 7_635_000 - 7_625_000 * rank, "kernel", 1
            ),
        ]

    found = collectives(write_calls(tmp_path, 2, events_of), "collective", "bytes", "transfer_ns", "waiting_ns")
    assert found == [("all_to_all", 24_000, 10_000, 7_625_000)]


def test_compute_hides_what_it_overlaps_whatever_the_filters(tmp_path):
    def events_of(rank):
        call = event(COLLECTIVE, 1000 * rank, 5000 - 1000 * rank, "kernel") | {"tid": 20}
        return [call, event("gemm", 0, 2000, "kernel"), event("Memcpy HtoD", 3000, 1000, "kernel")]

    columns = "total_ns", "exposed_ns", "transfer_ns", "waiting_ns"
    assert collectives(write_calls(tmp_path, 2, events_of), *columns) == [(9000, 6000, 4000, 1000)]
    assert collectives(tmp_path, *columns, rank=0, match="AllReduce") == [(5000, 3000, 4000, 1000)]


def test_without_all_ranks_of_a_group_its_transfer_is_unknown(tmp_path, cli):
    write_pairs(tmp_path, [MS], 0, states_groups=True, **{"In msg nelems": 10, "dtype": "Float"})
    outcome = cli("collectives", tmp_path / "trace-1.json", "--format", "json")
    (row,) = outcome.json
    assert (row["calls"], row["bytes"], row["total_ns"]) == (10, 40, 20 * MS)
    assert {row[name] for name in ("transfer_ns", "waiting_ns", "algorithm_gb_per_s", "bus_gb_per_s")} == {None}
    assert "unknown for 10 of 10 calls" in outcome.err


def test_the_groups_of_a_job_come_from_its_configuration_and_survive_an_export(tmp_path):
    config = [{"pg_name": "0", "ranks": [0, 1, 2, 3]}, {"pg_name": "5", "ranks": [0, 1]}]
    write_calls(tmp_path / "job", 2, lambda _: [event("gloo:all_reduce", 0, 1000)], world_size=4, pg_config=config)
    with zonestore.open(tmp_path / "job") as trace:
        trace.save(tmp_path / "job.pftrace")
    for path in ("job", "job.pftrace"):
        assert collectives(tmp_path / path, "group", "ranks", "transfer_ns") == [("5", "0..1", 1000)]


def test_a_trace_without_collectives_says_so(tmp_path, cli):
    outcome = cli("collectives", write_trace(tmp_path / "t.json", [event("aten::gather", 0, 5)]), "--format", "json")
    assert (outcome.json, "no collective, send or receive was found" in outcome.err) == ([], True)


@pytest.mark.parametrize(
    ("kernel", "communicates"),
    [
        ("void vllm::cross_device_reduce_1stage<__nv_bfloat16, 2>()", True),
        ("void flashinfer::trtllm_allreduce_fusion::allreduce_fusion_kernel_oneshot_lamport<1>()", True),
        ("multimem_all_reduce_kernel<c10::BFloat16, 16>", True),
        ("two_shot_all_reduce_kernel_inplace", True),
        ("void quickreduce::allreduce_prototype_twoshot<half>()", True),
        ("void deep_ep::internode_ll::dispatch<true>()", True),
        ("void dpsk::ep::internode::combine<false, 8>()", True),
        ("userbuffers_fp16_sum_inplace_gpu_rr_rs<8>", True),
        ("hccl::kernel", True),
        ("oneShotAllReduceKernel<half>", True),
        ("void dpsk::ep::cuda::get_dispatch_layout<256>()", False),
        ("triton_poi_fused_add_all_reduce_3", False),
        ("small_reduce_kernel", False),
    ],
)
def test_one_table_says_which_kernels_are_communication(tmp_path, kernel, communicates):
    with zonestore.open(write_trace(tmp_path / "t.json", [event(kernel, 0, 1000, "kernel")])) as trace:
        assert trace.gpu().contexts["communication_ns"].to_list() == [1000 * communicates]
        assert (trace.search(columns="kernel_class")["kernel_class"][0] == "collective") == communicates
        assert len(trace.collectives()) == communicates


def test_a_pattern_adds_communication_to_every_view_and_to_a_conversion(tmp_path, cli):
    path = write_trace(tmp_path / "t.json", [event("ring", 0, 1000, "kernel"), event("gemm", 1000, 500, "kernel")])
    assert cli("convert", path, tmp_path / "t.zones", "--communication", "^ring").status == 0
    for source, options in ((path, {"communication": "^ring"}), (tmp_path / "t.zones", {})):
        with zonestore.open(source, **options) as trace:
            assert trace.gpu().contexts["communication_ns", "compute_ns"].rows() == [(1000, 500)]
            assert trace.stats(where="kernel_class=collective")["name"].to_list() == ["ring"]
    assert [cli("gpu", path, "--communication", pattern).status for pattern in ("(", "", "a|")] == [2] * 3
