"""Saving a trace, or a selection of it, in any format and any place."""
