"""The `.zones` file: one Parquet file with its catalogue and indexes. `schema/README.md` has the layout."""
