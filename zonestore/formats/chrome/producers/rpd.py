"""`rpd2tracing.py`, of AMD's rocmProfileData. A GPU is a process, and its threads are queues."""

from zonestore.formats.chrome.producer import ALL, GPU_APIS, ROCM_APIS, LaunchFlows, Links, Producer, Sign, When, named

PRODUCER = Producer(
    "rpd",
    signs=[Sign(metadata=[named("thread", r"Hip \d+")]), Sign(metadata=[named("process", r"GPU\d+")], flow="api_op")],
    # Among a queue's work lie the spans of graphs and of marked ranges, which only their arguments tell apart.
    from_arguments={"detail": r'^\{"(?:desc":")?(?P<value>kernels|UserMarker frame|Barrier|Marker)[":]'},
    devices=[When(process=r"GPU\d+")],
    roles={
        "annotation": [When(kind="gpu", detail="kernels|UserMarker frame")],
        "wait": [When(kind="gpu", detail="Barrier|Marker")],
    },
    calls=ALL,
    apis=ROCM_APIS | GPU_APIS,
    links=Links(flows=LaunchFlows(["api_op"])),
)
