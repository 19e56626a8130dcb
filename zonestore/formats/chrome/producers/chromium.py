"""Chrome and its DevTools. The category `gpu` and the GPU process are work on the CPU."""

from zonestore.formats.chrome.producer import Producer, Signs, named

PRODUCER = Producer("Chrome", signs=Signs(metadata=named("thread", "Cr(?:Browser|Renderer|Gpu)Main")))
