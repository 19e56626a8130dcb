"""The chrome-tracing connector of Kokkos Tools. It times kernels from the host, and writes nanoseconds."""

from zonestore.formats.chrome.producer import Producer, Sign

PRODUCER = Producer(
    "Kokkos Tools",
    signs=[Sign(opening=[r'"cat"\s*:\s*"\[(?:for|reduce|scan|region|copy)\]"', r'"ts"\s*:\s*"', r'"dummy"\s*:'])],
    whole_times_are_ns=True,
    unescaped_names=True,
)
