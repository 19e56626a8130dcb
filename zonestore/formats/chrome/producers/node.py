"""Node's `--trace-event-categories`."""

from zonestore.formats.chrome.producer import Producer, Sign

PRODUCER = Producer("Node.js", signs=[Sign(metadata=['node{"process":']), Sign(category=r"node,node\..*")])
