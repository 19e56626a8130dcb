"""Turns column batches from any reader into ordered, nested and linked zones. `Ingest` is the interface."""

from zonestore.ingest.interface import ANY_LANE, Ingest
from zonestore.ingest.layout import Context, Lane, Nesting, Track

__all__ = ["ANY_LANE", "Context", "Ingest", "Lane", "Nesting", "Track"]
