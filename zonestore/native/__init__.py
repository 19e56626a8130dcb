"""Plumbing for bytes and columns, each piece once. It knows nothing of traces."""
