"""Every byte of a small file is flipped, and the file is cut at every length."""

import gzip

import pyarrow as pa
import pytest
from building import Zone, build
from sweeps import one_in

import zonestore
from zonestore.store.reader import Store

ZONES = [Zone("frame", 0, 50, args={"n": 1}, link=1), Zone("draw", 1, 5), Zone("blur", 9, 7, "queue", "gpu", link=1)]
SHARES = 4


@pytest.fixture(scope="module")
def intact(tmp_path_factory):
    path = tmp_path_factory.mktemp("damage") / "t.zones"
    build(path, ZONES, frames=[(1, 0, 50)]).close()
    return path


def answers(path):
    """What each query says, or None where it finds the file damaged."""

    def answer(ask):
        try:
            return ask()
        except zonestore.InputError as error:
            assert path.name in str(error)

    if not (trace := answer(lambda: zonestore.open(path))):
        return [None] * 3
    with trace:
        return [answer(lambda ask=ask: ask().rows()) for ask in (trace.stats, trace.search, lambda: trace.frames)]


def flipped(data, position):
    return data[:position] + bytes([data[position] ^ 1 << position % 8]) + data[position + 1 :]


@pytest.mark.parametrize("share", range(SHARES))
def test_a_flipped_bit_gives_the_right_answer_or_an_error(intact, tmp_path, share):
    data, right, damaged = intact.read_bytes(), answers(intact), tmp_path / "damaged.zones"
    assert all(right)
    for position in one_in(3, range(share, len(data), SHARES)):
        damaged.write_bytes(flipped(data, position))
        assert all(given in (None, wanted) for given, wanted in zip(answers(damaged), right, strict=True)), position


def test_verify_finds_every_flipped_byte_and_every_cut(intact):
    data = intact.read_bytes()
    for position in range(len(data)):
        for damaged in (flipped(data, position), data[:position]):
            with pytest.raises(zonestore.DamagedFileError):
                Store(pa.BufferReader(damaged), "t.zones").verify()


def test_a_file_that_is_cut_anywhere_does_not_open(intact, tmp_path):
    data, cut = intact.read_bytes(), tmp_path / "cut.zones"
    for size in range(len(data)):
        cut.write_bytes(data[:size])
        with pytest.raises(zonestore.InputError, match=r"cut\.zones"):
            zonestore.open(cut)


def test_the_verify_command_says_where_the_damage_is(cli, intact, tmp_path):
    assert cli("verify", intact).status == 0
    (tmp_path / "damaged.zones").write_bytes(flipped(intact.read_bytes(), 10))
    outcome = cli("verify", tmp_path / "damaged.zones")
    assert outcome.status == 2
    assert "row group 0" in outcome.err and "from byte 4" in outcome.err


@pytest.mark.parametrize(("position", "place"), [(0, "the signature"), (-1, "its end"), (-8, "end is damaged")])
def test_the_verify_command_names_damage_at_either_end(cli, intact, tmp_path, position, place):
    data = intact.read_bytes()
    (tmp_path / "damaged.zones").write_bytes(flipped(data, position % len(data)))
    outcome = cli("verify", tmp_path / "damaged.zones")
    assert (outcome.status, place in outcome.err) == (2, True)


def test_the_verify_command_takes_compressed_files_and_folders_but_no_other_format(cli, intact, tmp_path):
    folder = tmp_path / "job"
    folder.mkdir()
    assert cli("verify", folder).status == 2
    (folder / "a.zones.gz").write_bytes(gzip.compress(intact.read_bytes()))
    assert cli("verify", intact, folder).out.count(": intact") == 2
    (folder / "b.zones").write_text('[{"ph": "X", "name": "z", "pid": 1, "tid": 1, "ts": 1, "dur": 1}]')
    outcome = cli("verify", folder)
    assert (outcome.status, "b.zones: the file has the format chrome" in outcome.err) == (2, True)
