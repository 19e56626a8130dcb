"""Huawei's msprof, and the `trace_view.json` of torch_npu, which adds PyTorch's operators to it."""

from collections import Counter
from functools import lru_cache

from zonestore.formats.chrome.metadata import Process, Processes, Thread, fact
from zonestore.formats.chrome.producer import (
    ALL,
    LaunchFlows,
    Links,
    Place,
    Producer,
    Sign,
    When,
    argument,
    named,
    process_fact,
)

_HARDWARE = "Ascend Hardware"
_COLLECTIVES = When(process="HCCL|Communication", thread=".*Communication")
# Tasks that hold a stream up, or only signal another.
_WAITS = r"(?:EVENT|NOTIFY)_(?:WAIT|RECORD)(?:_SQE)?"


@lru_cache(1)
def _npus(processes: Processes) -> dict[str, Process]:
    """By label, where only one NPU has it. Old versions give all the same."""
    labelled = [(fact(one.facts, "labels"), one) for one in processes if one.name == _HARDWARE]
    uses = Counter(label for label, _ in labelled)
    return {label: process for label, process in labelled if uses[label] == 1}


def _place(place: Place, thread: Thread, processes: Processes) -> None:
    """The processes that have the label of one NPU make one context."""
    label = fact(thread.process.facts, "labels")
    if place.kind == "gpu" and (npu := _npus(processes).get(label)):
        place.context_key, place.context = npu.pid, label or "NPU"
        if thread.process is not npu:
            place.track = f"{thread.process.name}: {place.track}"


PRODUCER = Producer(
    "Ascend",
    signs=[Sign(metadata=[named("process", _HARDWARE)]), Sign(flow="async_npu|async_task_queue|HostToDevice")],
    from_arguments={"detail": argument("Task Type", _WAITS)},
    devices=[
        When(process=f"{_HARDWARE}|Overlap Analysis|HCCL|Communication"),
        When(test=process_fact("labels", "NPU.*")),
    ],
    roles={
        "wait": [When(detail=_WAITS), When(name="AscendCL@aclrtSynchronize.*")],
        "work": [When(kind="gpu", process=_HARDWARE, unless=[When(thread="(?:Step|Model).*")]), _COLLECTIVES],
        # The other rows repeat the streams' time, or break it down.
        "annotation": [When(kind="gpu")],
    },
    activities={"communication": [_COLLECTIVES, When(name="(?i)hc(?:om|cl).*")]},
    calls=ALL,
    apis={"ASCEND_CL": "AscendCL@"},
    # The first flow comes from the operator, the second from the thread that carries out its launches.
    links=Links(flows=LaunchFlows(["async_npu", "HostToDevice"])),
    place=_place,
)
