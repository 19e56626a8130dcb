"""Questions about a trace, each written once for CPU and GPU zones. Answers are Arrow tables."""
