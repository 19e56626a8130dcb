"""Speed and memory, beside the peers. `make bench` runs it, and docs/performance.md has the method."""
