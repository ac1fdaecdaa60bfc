"""Every format gives back what was written, or as much of it as survived."""

import shutil
import sqlite3
import struct
import tracemalloc

import numpy as np
import pytest
from replay.bag_making import FORMATS, save, storage_file
from rosbags.typesys import Stores, get_typestore

from ckis_ros.errors import InputError
from ckis_ros.replay.bags import codec
from ckis_ros.replay.bags.bag import Bag
from ckis_ros.simulation.messages import Message, Record, header, nanoseconds

SCANS = 400


def scans(count=SCANS, first=0, beams=1500):
    """Larger than a sqlite page, and hard to compress. The first range is the scan's number."""
    for number in range(first, first + count):
        ranges = np.random.default_rng(number).random(beams, np.float32)
        ranges[0] = number
        limits = dict.fromkeys(("angle_min", "angle_max", "angle_increment", "range_min", "range_max"), 1.0)
        scan = Message(header=header(number / 10, "laser"), ranges=ranges, intensities=ranges[:0], **limits)
        scan.time_increment = scan.scan_time = 0.0
        yield Record(number / 10, "/scan", codec.SCAN, scan)


def read(path, *window):
    with Bag(path) as bag:
        return [int(scan.ranges[0]) for _, _, scan in bag.read(["/scan"], *window)], bag.damage


@pytest.fixture(scope="module", params=FORMATS)
def recording(request, tmp_path_factory):
    return save(tmp_path_factory.mktemp("bags") / "run", scans(), request.param)


def test_a_whole_bag(recording):
    with Bag(recording) as bag:
        assert (bag.start, bag.end) == (nanoseconds(0), nanoseconds((SCANS - 1) / 10))
        assert bag.topics["/scan"].count == SCANS
        for (time, _, scan), record in zip(bag.read(["/scan"]), scans(), strict=True):
            assert time == nanoseconds(record.time)
            assert np.array_equal(scan.ranges, record.message.ranges)
        assert not bag.damage


def test_a_window_of_a_bare_storage_file(recording):
    assert read(storage_file(recording), nanoseconds(20), nanoseconds(21)) == (list(range(200, 210)), [])


@pytest.mark.parametrize("tail", [b"", bytes(100_000)], ids=["cut", "zero-filled"])
@pytest.mark.parametrize("metadata", [True, False])
def test_power_loss(recording, tmp_path, tail, metadata):
    whole = storage_file(recording).read_bytes()
    (tmp_path / storage_file(recording).name).write_bytes(whole[: len(whole) * 6 // 10] + tail)
    if metadata and recording.is_dir():
        shutil.copy(recording / "metadata.yaml", tmp_path)
    numbers, damage = read(tmp_path)
    assert numbers == list(range(len(numbers)))
    assert 0.4 * SCANS < len(numbers) < 0.65 * SCANS
    assert "cut short" in damage[-1]


def test_a_sqlite_file_cut_before_its_tree_gained_a_level(tmp_path):
    """Every page below the root is then missing, and no query of SQLite's own reaches a row."""
    whole = storage_file(save(tmp_path / "run", scans(3000, beams=360), "sqlite3")).read_bytes()
    (tmp_path / "cut.db3").write_bytes(whole[: len(whole) // 5])
    numbers, _ = read(tmp_path / "cut.db3")
    assert numbers == list(range(len(numbers)))
    assert len(numbers) > 550


@pytest.mark.parametrize("kind", ["ros1", "ros1-lz4"])
def test_the_ros1_chunk_that_was_being_written(tmp_path, kind):
    """The recorder fills in a chunk's sizes, and the bag's index position, only as it closes them."""
    data = bytearray(save(tmp_path / "run", scans(5), kind).read_bytes())
    struct.pack_into("<Q", data, data.index(b"index_pos=") + 10, 0)
    chunk = 13 + 4096 + 8 if data[13 + 4096 : 13 + 4096 + 4] == b"    " else 13 + 4096
    size_at = chunk + 4 + struct.unpack_from("<I", data, chunk)[0]
    end = size_at + 4 + struct.unpack_from("<I", data, size_at)[0]
    struct.pack_into("<I", data, size_at, 0)
    (tmp_path / "run.bag.active").write_bytes(data[:end])
    assert read(tmp_path / "run.bag.active")[0] == [0, 1, 2, 3, 4]


def test_a_sqlite_journal_is_applied_and_the_files_are_left_alone(tmp_path):
    file = storage_file(save(tmp_path / "run", scans(20), "sqlite3"))
    recorder = sqlite3.connect(file, isolation_level=None)
    recorder.execute("PRAGMA journal_mode=WAL")
    recorder.execute("INSERT INTO messages SELECT NULL, topic_id, timestamp + 5000000000, data FROM messages")
    crashed = shutil.copytree(file.parent, tmp_path / "crashed")
    recorder.close()
    before = {path: path.read_bytes() for path in crashed.iterdir()}
    numbers, damage = read(crashed)
    assert numbers == 2 * list(range(20))
    assert "was not closed" in damage[0]
    assert before == {path: path.read_bytes() for path in crashed.iterdir()}


@pytest.mark.parametrize("kind", ["sqlite3", "mcap", "ros1"])
def test_a_split_bag_whose_last_file_is_empty(tmp_path, kind):
    (tmp_path / "split").mkdir()
    for part in range(12):
        file = storage_file(save(tmp_path / f"part{part}", scans(3, 3 * part), kind))
        file.rename(tmp_path / "split" / f"run_{part}{file.suffix}")
    (tmp_path / "split" / f"run_12{file.suffix}").touch()
    numbers, damage = read(tmp_path / "split")
    assert numbers == list(range(36))
    assert f"run_12{file.suffix} was left out: it is empty." in damage


@pytest.mark.parametrize("kind", ["sqlite3", "mcap", "mcap-file-zstd"])
def test_split_files_with_the_counter_first_and_no_metadata(tmp_path, kind):
    (tmp_path / "split").mkdir()
    for part in range(12):
        file = storage_file(save(tmp_path / f"part{part}", scans(3, 3 * part), kind))
        name = f"{part}_hall_2_2026_05_01-10_{part:02}_00{''.join(file.suffixes)}"
        file = file.rename(tmp_path / "split" / name)
    assert read(tmp_path / "split")[0] == list(range(36))
    shutil.copy(file, file.with_name(file.name.replace("05_01", "05_02")))  # Another day's recording.
    with pytest.raises(InputError, match="several bags"):
        Bag(tmp_path / "split")


@pytest.mark.parametrize("padding", [bytes(3), bytes(4), bytes(64), b"\xaa" * 7], ids=len)
@pytest.mark.parametrize("little_endian", [True, False])
def test_trailing_padding(padding, little_endian):
    store, scan = codec.typestore(), next(scans(1)).message
    data = bytes(store.serialize_cdr(scan, codec.SCAN, little_endian=little_endian))
    assert np.array_equal(codec.decode(store, data + padding, codec.SCAN, False).ranges, scan.ranges)
    with pytest.raises(codec.UNDECODABLE):
        codec.decode(store, data[:-8], codec.SCAN, False)


def test_a_split_file_that_the_metadata_lacks_is_read_too(tmp_path):
    first = storage_file(save(tmp_path / "run", scans(3)))
    storage_file(save(tmp_path / "rest", scans(3, 3))).rename(first.with_name("run_1.mcap"))
    storage_file(save(tmp_path / "other", scans(3, 6))).rename(first.with_name("other_0.mcap"))
    numbers, damage = read(tmp_path / "run")
    assert numbers == list(range(6))
    assert "run_1.mcap is not listed in metadata.yaml, and was read too." in damage


@pytest.mark.parametrize("kind", ["sqlite3", "mcap", "ros1"])
def test_messages_written_out_of_order_come_in_order(tmp_path, kind):
    shuffled = np.random.default_rng(0).permutation(300)
    assert read(save(tmp_path / "run", (next(scans(1, n)) for n in shuffled), kind))[0] == list(range(300))


@pytest.mark.parametrize("kind", ["sqlite3", "mcap-chunk-zstd", "mcap-unchunked", "ros1"])
def test_memory_does_not_grow_with_the_bag(tmp_path, kind):
    path = save(tmp_path / "run", scans(600, beams=10_000), kind)
    tracemalloc.start()
    count = len(read(path)[0])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 600
    assert peak < storage_file(path).stat().st_size / 3


def test_unknown_types_are_never_decoded_and_bad_messages_are_counted(tmp_path):
    odd = [
        Record(0.05, "/custom", "acme_msgs/msg/Thing", b"?"),
        Record(0.05, "/scan", codec.SCAN, b"\0\1\0\0x"),
    ]
    with Bag(save(tmp_path / "run", [*scans(3), *odd])) as bag:
        assert len(list(bag.read(["/scan"]))) == 3
        assert bag.topics["/custom"].type == "acme_msgs/msg/Thing"
        assert bag.undecodable == {"/scan": 1}


@pytest.mark.parametrize("frame", ["a", "ab", "abc", "abcd"])
@pytest.mark.parametrize("distribution", [Stores.ROS2_HUMBLE, Stores.ROS2_JAZZY])
def test_ranges_with_and_without_a_variance(distribution, frame):
    limits = {"radiation_type": 1, "field_of_view": 1.0, "min_range": 0.0, "max_range": 9.0}
    message = Message(header=header(0, frame), range=2.5, variance=0.25, **limits)
    data = bytes(get_typestore(distribution).serialize_cdr(message, codec.RANGE))
    decoded = codec.decode(codec.typestore(), data, codec.RANGE, ros1=False)
    assert (decoded.range, decoded.variance) == (2.5, 0.25 * (distribution is Stores.ROS2_JAZZY))


def test_what_is_not_one_bag_is_refused(tmp_path):
    save(tmp_path / "monday", scans(1), "ros1")
    save(tmp_path / "tuesday", scans(1), "ros1")
    (tmp_path / "notes.txt").write_text("hello")
    (tmp_path / "site").mkdir()
    save(tmp_path / "site" / "inner", scans(1))
    causes = {
        "": "monday.bag, tuesday.bag",
        "notes.txt": "not a ROS 1 bag",
        "no": "not exist",
        "site": "inner",
    }
    for name, cause in causes.items():
        with pytest.raises(InputError, match=cause):
            Bag(tmp_path / name)


def test_small_messages_are_read_without_unpacking_the_large_ones_beside_them(tmp_path):
    large = [Record(second + 0.05, "/points", codec.CLOUD, bytes(8 * 2**20)) for second in range(3)]
    other = [record._replace(topic="/rear") for record in scans(30, beams=10)]
    records = sorted([*scans(30), *other, *large], key=lambda record: record.time)
    path = save(tmp_path / "run", records, "mcap-chunk-zstd")
    codec.typestore().get_msgdef(codec.SCAN)
    tracemalloc.start()
    found, peak = read(path), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found == (list(range(30)), [])
    assert peak < 4 * 2**20
