"""`sycl-prof` of Intel's DPC++. All are CPU zones: one that is named after a kernel times its submission."""

from zonestore.formats.chrome.producer import ALL, SYCL_APIS, Producer, Sign, When

PRODUCER = Producer(
    "sycl-prof",
    "sycl-prof",
    [Sign(opening=[r'"cat"\s*:\s*"(?:API|SYCL|Plugin)"', r'"ts"\s*:\s*"', r'"ph"\s*:\s*"[BE]"'])],
    whole_times_are_ns=True,
    unescaped_names=True,
    roles={"wait": [When(name=r"(?:queue|event)\.wait")]},
    calls=ALL,
    apis=SYCL_APIS,
)
