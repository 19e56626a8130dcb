"""Node's `--trace-event-categories`."""

from zonestore.formats.chrome.producer import Producer, Signs

PRODUCER = Producer("Node.js", signs=Signs(metadata='node{"process":', category=r"node,node\..*"))
