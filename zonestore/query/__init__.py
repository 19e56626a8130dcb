"""The engine: which zones a question is about, and how each part of a trace finds them."""
