"""clang's `-ftime-trace`."""

from zonestore.formats.chrome.producer import Producer, Signs, When

PRODUCER = Producer(
    "clang",
    signs=Signs(member='"beginningOfTime"'),
    # Sums, each on a thread of its own.
    roles={"profiler": [When(name="Total .*")]},
    epochs={"beginningOfTime": 10**3},
)
