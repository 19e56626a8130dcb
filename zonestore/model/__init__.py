"""What a trace is made of, in terms that every other package shares."""
