"""How often the gate raises a false alarm, and how often it finds a change. docs/gate.md has the figures."""
