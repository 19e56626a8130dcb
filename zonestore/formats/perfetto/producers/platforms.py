"""The producers that Perfetto was made for. Its protos say all that their traces mean."""

from zonestore.formats.perfetto.producers.producer import Producer

# chrome_events and chrome_metadata; chrome_process and chrome_thread
CHROME = Producer("Chrome", packet_fields=(5, 51), track_fields=(6, 7))
# android_build_fingerprint
ANDROID = Producer("Android", system_fields=(2,))
# tracing_service_version
PERFETTO = Producer("Perfetto", system_fields=(4,))
