"""How long each frame takes, and why."""
