"""Huawei Ascend: torch_npu's `kernel_details.csv` and msprof's `op_summary_*.csv`. Each row is a task on an NPU."""

from dataclasses import replace

from zonestore.formats.table.producer import Producer, Rows

_COLLECTIVE = r"(?i)^\s*(?:HCCL|COMMUNICATION)"

KERNEL_DETAILS = Producer(
    "Ascend",
    signs="accelerator_core",
    kind="gpu",
    device_type="NPU",
    track="stream {}",
    # A collective spans several streams, so its `Stream ID` is `N/A`.
    default_track="no stream",
    labels={"activity": {"communication": Rows("accelerator_core", _COLLECTIVE)}},
)
OP_SUMMARY = replace(
    KERNEL_DETAILS,
    signs="op_name task_type task_start_time",
    titles={"name": "op_name", "start": "task_start_time", "duration": "task_duration"},
    labels={"activity": {"communication": Rows("task_type", _COLLECTIVE)}},
)

TABLES = (KERNEL_DETAILS, OP_SUMMARY)
