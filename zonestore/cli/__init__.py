"""The `zonestore` command."""
