"""Reading and writing CSV. This is not a trace format: `table`, `rocm` and the command line build on it."""
