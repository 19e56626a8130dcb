"""Opening inputs and saving outputs: where formats, ingest, the store and analysis meet."""
