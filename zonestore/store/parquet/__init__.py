"""Writes Parquet a row group at a time, each on any thread and apart from the others.

pyarrow's writer takes one row group after another, and spends most of its time on columns that hardly change. It
still writes the columns of rare types, and reads all that `decoding` leaves to it.
"""
