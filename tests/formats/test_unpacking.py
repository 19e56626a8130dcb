import bz2
import gzip
import io
import lzma
import random
import struct
from unittest import mock

import pyarrow as pa
import pytest
import zstandard
from hypothesis import example, given
from hypothesis import strategies as st

import zonestore
from zonestore.formats import unpacking
from zonestore.formats.source import Source
from zonestore.formats.unpacking import zstd_chunks

BLOCK = 1 << 17
TABLE = b"name,start_ns,duration_ns\na,1,2\nb,5,6\n"


def frame(content, checksum=False):
    return zstandard.ZstdCompressor(write_checksum=checksum).compress(content), content


def skippable(ignored, kind=0):
    return struct.pack("<II", 0x184D2A50 + kind, len(ignored)) + ignored, b""


contents = st.one_of(
    st.binary(max_size=40),
    st.integers(0, 3 * BLOCK).map(bytes),
    st.integers(0, 2 * BLOCK).map(lambda size: random.Random(size).randbytes(size)),
)
frames = st.one_of(st.builds(frame, contents, st.booleans()), st.builds(skippable, contents, st.integers(0, 15)))


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("zstd") / "file"

    def read(packed):
        path.write_bytes(packed)
        source = Source(path)
        with source.open() as stream:
            return stream.read(), source.cut_short

    return read


@given(st.lists(frames, min_size=1, max_size=4))
@example([frame(bytes(2 * BLOCK)), frame(b""), frame(b"a")])
def test_the_frames_of_a_file_are_joined(read, frames):
    packed, content = map(b"".join, zip(*frames, strict=True))
    assert read(packed) == (content, False)


def test_a_cut_at_any_byte_is_noticed_unless_it_lies_between_frames(read):
    parts = [frame(b"abc" * 50, True), skippable(b"index"), frame(bytes(3 * BLOCK)), frame(TABLE)]
    packed, content = map(b"".join, zip(*parts, strict=True))
    ends = {sum(len(part) for part, _ in parts[:count]) for count in range(len(parts) + 1)}
    for size in range(4, len(packed) + 1):
        found, cut_short = read(packed[:size])
        assert (cut_short, found) == (size not in ends, content[: len(found)])


@given(st.lists(contents.filter(bool), min_size=1, max_size=3))
def test_every_whole_block_before_a_cut_is_kept(read, blocks):
    encoder = zstandard.ZstdCompressor().compressobj()
    packed = b"".join(encoder.compress(block) + encoder.flush(zstandard.COMPRESSOBJ_FLUSH_BLOCK) for block in blocks)
    assert read(packed) == (b"".join(blocks), True)


@pytest.mark.parametrize("damage", [lambda packed: packed[:-1] + b"?", lambda packed: packed + b"no frame"])
def test_damaged_data_is_refused(read, damage):
    with pytest.raises(zonestore.InputError, match="compressed data is damaged"):
        read(damage(frame(TABLE, checksum=True)[0]))


def test_dense_data_comes_in_bounded_chunks():
    encoder = zstandard.ZstdCompressor(1).compressobj()
    packed = b"".join(encoder.compress(bytes(1 << 20)) for _ in range(100)) + encoder.flush()
    sizes = list(map(len, zstd_chunks(io.BytesIO(packed))))
    assert (sum(sizes), max(sizes) <= (32 << 20) + BLOCK) == (100 << 20, True)


def test_a_cut_after_the_last_row_gives_the_warning_truncated(tmp_path):
    (tmp_path / "cut.zst").write_bytes(frame(TABLE, checksum=True)[0][:-2])
    trace = zonestore.open(tmp_path / "cut.zst")
    assert (len(trace.search()), [warning.code for warning in trace.warnings]) == (2, ["truncated"])


@pytest.mark.parametrize("suffix", ["zones", "csv", "parquet", "arrow", "json", "pftrace", "tracy"])
def test_an_output_named_zst_is_whole_for_another_decoder(tmp_path, suffix):
    (tmp_path / "table.csv").write_bytes(TABLE)
    zonestore.open(tmp_path / "table.csv").save(packed := tmp_path / f"out.{suffix}.zst")
    (tmp_path / "plain").write_bytes(pa.CompressedInputStream(str(packed), "zstd").read())
    assert zonestore.open(tmp_path / "plain").search()["duration_ns"].to_list() == [2, 6]


@given(st.lists(st.binary(max_size=300), min_size=1, max_size=3), st.integers(0, 3), st.integers(1, 40), st.data())
def test_gzip_members_are_read_as_python_reads_them_wherever_they_are_cut(members, padding, read_bytes, data):
    whole = b"".join(gzip.compress(member * 9) + bytes(padding) for member in members)
    packed = whole[: data.draw(st.just(len(whole)) | st.integers(2, len(whole)))]

    def read(chunks):
        found = []
        try:
            found.extend(chunks)
        except (EOFError, gzip.BadGzipFile):
            return b"".join(found), "cut"
        return b"".join(found), "whole"

    with mock.patch.multiple(unpacking, _READ_BYTES=read_bytes, _CHUNK_BYTES=read_bytes):
        ours = read(unpacking.inflated_chunks(io.BytesIO(packed)))
    assert ours == read(iter(gzip.GzipFile(fileobj=io.BytesIO(packed)).read1, b""))


def test_a_line_break_may_follow_gzip_and_other_text_is_named():
    packed = gzip.compress(b"trace")
    assert b"".join(unpacking.inflated_chunks(io.BytesIO(packed + b"\r\n"))) == b"trace"
    with pytest.raises(unpacking.ERRORS, match="other bytes follow"):
        list(unpacking.inflated_chunks(io.BytesIO(packed + b"hello\n")))


@pytest.mark.parametrize("codec", [lzma, bz2])
def test_xz_and_bzip2_are_unpacked_and_their_cuts_and_damage_noticed(read, codec):
    packed = codec.compress(TABLE)
    assert read(packed + packed) == (TABLE + TABLE, False)
    assert read(packed + packed[:20]) == (TABLE, True)
    with pytest.raises(zonestore.InputError, match="damaged"):
        read(packed[:8] + bytes(len(packed)))
