"""The ranks of a job: their clocks, their collectives, and who waits for whom."""
