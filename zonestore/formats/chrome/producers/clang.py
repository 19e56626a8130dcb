"""clang's `-ftime-trace`."""

from zonestore.formats.chrome.producer import Producer, Sign, When

PRODUCER = Producer(
    "clang",
    signs=[Sign(member='"beginningOfTime"')],
    # Sums, each on a thread of its own.
    roles={"profiler": [When(name="Total .*")]},
    epochs={"beginningOfTime": 10**3},
)
