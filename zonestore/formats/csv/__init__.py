"""CSV as tools write it and as users save it again. It is no format of its own: `table` and `rocm` build on it."""
