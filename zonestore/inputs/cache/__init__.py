"""Imports that took a while, kept for the next question. No trouble with the cache ever fails a command."""
