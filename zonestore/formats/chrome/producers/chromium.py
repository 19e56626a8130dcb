"""Chrome and its DevTools. The category `gpu` and the GPU process are work on the CPU."""

from zonestore.formats.chrome.producer import Producer, Sign, named

PRODUCER = Producer("Chrome", signs=[Sign(metadata=[named("thread", "Cr(?:Browser|Renderer|Gpu)Main")])])
