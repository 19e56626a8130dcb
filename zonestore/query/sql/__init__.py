"""SQL over a trace, which DuckDB runs."""
