"""A reader that follows `schema/README.md` alone, and uses nothing of the package."""

import json
import struct
import zlib

import pyarrow as pa
import pyarrow.parquet as pq

# What describes a layer's own rows. Version 1 states no expected values for these.
OF_LAYER = ["tracks", "lanes", "labels", "label_args", "paths", "totals", "measures"]
OF_LAYER += ["groups", "presence", "carried", "overlaps", "pyramid"]


def read(path):
    """The file's contents, in the form of `frozen.json`."""
    data = path.read_bytes()
    footer = len(data) - 8 - int.from_bytes(data[-8:-4], "little")
    length, version, seal, magic = struct.unpack("<III4s", data[footer - 16 : footer])
    assert (magic, seal) == (b"ZONE", zlib.crc32(data[footer - 16 - length : footer - 8]))
    directory = json.loads(data[footer - 16 - length : footer - 16])
    assert zlib.crc32(data[footer:]) == directory["footer_crc32"]
    tables = side_tables(data, directory["tables"])
    rows = rows_of(data, data[footer:])
    layers, tables_of = {}, {"zones": tables}
    for name, segment in directory.get("segments", {}).items():
        tables_of[name] = side_tables(data, segment["tables"])
        assert [row["name"] for row in tables_of[name]["contexts"]] == [row["name"] for row in tables["contexts"]]
        layers[name] = zones(rows_of(data, piece(data, *segment["footer"])), tables_of[name], is_flat=True)
    contents = {
        "version": version,
        "format": directory["format"],
        "origin_ns": directory["origin_ns"],
        "zones": zones(rows, tables),
        **layers,
        **{name: tables[name] for name in ("contexts", "tracks", "frames", "flows", "warnings", "skipped", "kinds")},
    }
    if version > 1:
        contents |= {key: directory[key] for key in ("converted_from", "never_kept")} | {"syncs": tables["syncs"]}
        contents["side_tables"] = {layer: of_layer(data, own) for layer, own in tables_of.items()}
    return contents


def of_layer(data, tables):
    """Without empty tables, nulls and places in the file. Each node of the pyramid has its buckets."""
    found = {name: [without_nulls(row) for row in tables[name]] for name in OF_LAYER if tables[name]}
    for group in found.get("groups", []):
        located(data, group)
    for node in found.get("pyramid", []):
        node["buckets"] = [without_nulls(row) for row in side_table(located(data, node))]
    return found


def located(data, row):
    """The bytes that a row locates. Their place is taken out of the row."""
    return piece(data, row.pop("offset"), row.pop("length"), row.pop("crc32"))


def without_nulls(row):
    return {column: value for column, value in row.items() if value is not None}


def piece(data, offset, size, checksum):
    assert zlib.crc32(data[offset : offset + size]) == checksum
    return data[offset : offset + size]


def rows_of(data, footer):
    parquet = pq.ParquetFile(pa.BufferReader(data + footer))
    return [row for group in range(parquet.num_row_groups) for row in with_args(parquet.read_row_group(group))]


def side_tables(data, extents):
    return {name: side_table(piece(data, *extent)) for name, extent in extents.items()}


def side_table(data):
    if data.startswith(b"PAR1"):
        return pq.read_table(pa.BufferReader(data)).to_pylist()
    return (
        pa.ipc.open_stream(pa.CompressedInputStream(pa.BufferReader(data), "zstd")).read_all().to_pylist()
        if data
        else []
    )


def with_args(group):
    counters = [0] * 255
    for row in group.to_pylist():
        packed = row.pop("packed_args")
        yield row | {"args": None if packed is None else unpacked(iter(packed), counters)}


def unpacked(packed, counters):
    text = b""
    for byte in packed:
        if byte != 1 or (counter := next(packed)) == 255:
            text += bytes([byte])
            continue
        zigzag = 0
        for position, piece in enumerate(packed):
            zigzag |= (piece & 127) << 7 * position
            if piece < 128:
                break
        counters[counter] += (zigzag >> 1) ^ -(zigzag & 1)
        text += b"%d" % counters[counter]
    return text.decode()


def zones(rows, tables, is_flat=False):
    found, holders, runs = [], {}, {}
    label_args = {row["label_id"]: row["args"] for row in tables.get("label_args", [])}
    for id, row in enumerate(rows):
        path = tables["paths"][row["path_id"]]
        label, lane = dict(tables["labels"][path["label_id"]]), tables["lanes"][path["lane_id"]]
        if shared := label_args.get(path["label_id"]):
            row["args"] = f"{shared[:-1]},{row['args'][1:]}" if row["args"] else shared
        parent = holders[path["depth"] - 1] if path["depth"] and not is_flat else None
        if not label.pop("leaf") and path["ending"] != -2:
            holders[path["depth"]] = id
        derived = {"parent_id": parent, "depth": path["depth"], "complete": path["ending"] in (0, -3)}
        zone = {"id": id, **row, **derived, "self_ns": row["duration_ns"], "stream": lane["stream"], **label}
        found.append(zone | {"name": row["name"], "stream": None} if is_flat else zone)
        if parent is not None and zone["duration_ns"] and found[parent]["duration_ns"]:
            cover(found[parent], zone, runs)
    for row in tables.get("overlaps", []):
        found[row["id"]]["self_ns"] -= row["ceded_end_ns"] - row["ceded_start_ns"]
    return [without_nulls(zone) for zone in found]


def cover(parent, child, runs):
    start = max(child["start_ns"], parent["start_ns"])
    end = min(child["start_ns"] + child["duration_ns"], parent["start_ns"] + parent["duration_ns"])
    if start >= end:
        return
    run = runs.get(parent["id"])
    shared = min(end, run[1]) - max(start, run[0]) if run else -1
    runs[parent["id"]] = (min(start, run[0]), max(end, run[1])) if shared >= 0 else (start, end)
    parent["self_ns"] = max(parent["self_ns"] - (end - start - max(shared, 0)), 0)
