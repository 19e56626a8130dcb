"""Huawei's msprof, and the `trace_view.json` of torch_npu, which adds PyTorch's operators to it."""

from collections.abc import Sequence

from zonestore.formats.chrome.metadata import Process, Thread, fact
from zonestore.formats.chrome.producer import (
    ALL,
    LaunchFlows,
    Links,
    Place,
    Producer,
    Signs,
    When,
    argument,
    named,
    process_fact,
)

_HARDWARE = "Ascend Hardware"
_COLLECTIVES = When(process="HCCL|Communication", thread=".*Communication")
# Tasks that hold a stream up, or only signal another.
_WAITS = r"(?:EVENT|NOTIFY)_(?:WAIT|RECORD)(?:_SQE)?"


def _place(place: Place, thread: Thread, processes: Sequence[Process]) -> None:
    """The processes of one NPU have the same label, and make one context. Old versions give all NPUs the same."""
    label = fact(thread.process.facts, "labels")
    npus = [one for one in processes if one.name == _HARDWARE and fact(one.facts, "labels") == label]
    if place.kind == "gpu" and len(npus) == 1:
        place.context_key, place.context = npus[0].pid, label or "NPU"
        if thread.process is not npus[0]:
            place.track = f"{thread.process.name}: {place.track}"


PRODUCER = Producer(
    "Ascend",
    signs=Signs(metadata=named("process", _HARDWARE), category="async_npu|async_task_queue|HostToDevice"),
    from_arguments={"detail": argument("Task Type", _WAITS)},
    devices=[
        When(process=f"{_HARDWARE}|Overlap Analysis|HCCL|Communication"),
        When(test=process_fact("labels", "NPU.*")),
    ],
    roles={
        "wait": [When(detail=_WAITS), When(name="AscendCL@aclrtSynchronize.*")],
        "work": [When(kind="gpu", process=_HARDWARE, thread="(?!Step|Model).*"), _COLLECTIVES],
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
