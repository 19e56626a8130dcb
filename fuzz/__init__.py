"""Coverage-guided fuzzing of every parser. `docs/limits.md` says how to run it."""
