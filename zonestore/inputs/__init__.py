"""From what the user names to a dataset: finding, recognising and importing inputs."""
