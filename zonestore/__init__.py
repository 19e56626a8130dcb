"""One table of CPU and GPU zones from any profiler."""
