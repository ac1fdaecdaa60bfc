"""A small file that asks for much memory is refused, with the cause, before it gets it."""

import bz2
import struct
import tracemalloc
from contextlib import contextmanager
from functools import cache

import lz4.frame
import pytest
from replay.bag_making import save
from replay.commands import refusal

from ckis_ros.errors import InputError
from ckis_ros.replay.bags import codec, mcap, ros1, storage, unpacking
from ckis_ros.replay.bags.bag import Bag
from ckis_ros.replay.bags.unpacking import MAX_RECORD_BYTES, MIB, zstd
from ckis_ros.simulation.messages import Record

CDR = b"\0\1\0\0"


@cache
def zeros(compression, mebibytes):
    if compression == "lz4":
        return lz4.frame.compress(bytes(mebibytes * MIB))
    packer = {"zstd": zstd.ZstdCompressor, "bz2": bz2.BZ2Compressor}[compression]()
    return b"".join(packer.compress(bytes(MIB)) for _ in range(mebibytes)) + packer.flush()


def sized(data):
    return struct.pack("<I", len(data)) + data


def mcap_file(compression, packed, declared):
    chunk = struct.pack("<16xQI", declared, 0) + sized(compression.encode())
    chunk += struct.pack("<Q", len(packed)) + packed
    return mcap.MAGIC + struct.pack("<BQ", 6, len(chunk)) + chunk


def ros1_header(**fields):
    return sized(b"".join(sized(name.encode() + b"=" + value) for name, value in fields.items()))


def ros1_file(compression, packed, declared):
    header = ros1_header(op=b"\5", compression=compression.encode(), size=struct.pack("<I", declared))
    return ros1.MAGIC + header + sized(packed)


@contextmanager
def peak_below(limit):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < limit
    finally:
        tracemalloc.stop()


def refused(path, cause, memory=8 * MIB):
    codec.typestore()
    with peak_below(memory), pytest.raises(InputError, match=cause), Bag(path) as bag:
        list(bag.read(bag.topics))


@pytest.mark.parametrize(
    ("layout", "compression"),
    [(mcap_file, "zstd"), (mcap_file, "lz4"), (ros1_file, "bz2"), (ros1_file, "lz4")],
)
@pytest.mark.parametrize(
    ("declared", "cause"),
    [(1000, "more than the 1,000 bytes that it declares"), (2**31, "over the limit of 256 MiB")],
)
def test_a_chunk(tmp_path, layout, compression, declared, cause):
    (tmp_path / "bag").write_bytes(layout(compression, zeros(compression, 32), declared))
    refused(tmp_path / "bag", cause)


def test_the_command_names_the_file_and_the_cause(tmp_path):
    (tmp_path / "inflate.mcap").write_bytes(mcap_file("zstd", zeros("zstd", 32), 1000))
    assert "inflate.mcap is damaged: a chunk unpacks to more" in refusal(
        tmp_path / "inflate.mcap", tmp_path / "out"
    )


def test_a_chunk_of_undeclared_size(tmp_path):
    (tmp_path / "run.bag.active").write_bytes(ros1_file("lz4", zeros("lz4", 400), 0))
    refused(tmp_path / "run.bag.active", "over the limit of 256 MiB", 1.2 * MAX_RECORD_BYTES)


def test_a_compressed_message(tmp_path):
    bag = save(tmp_path / "run", [Record(0, "/scan", codec.SCAN, zeros("zstd", 400))])
    refused(bag, "run.mcap.*over the limit of 256 MiB", 1.2 * MAX_RECORD_BYTES)


def test_compressed_messages_are_not_all_held_at_once(tmp_path):
    empty_scan = CDR + bytes(8) + sized(b"\0") + bytes(2 * MIB)
    records = [Record(time, "/scan", codec.SCAN, zstd.compress(empty_scan)) for time in range(50)]
    codec.typestore()
    with Bag(save(tmp_path / "run", records)) as bag, peak_below(20 * MIB):
        assert sum(1 for _ in bag.read(["/scan"])) == 50


def test_a_compressed_file(tmp_path, monkeypatch):
    monkeypatch.setattr(unpacking, "MAX_RECORD_BYTES", MIB)  # To spare the disk.
    (tmp_path / "run.mcap.zstd").write_bytes(zeros("zstd", 400))
    refused(tmp_path / "run.mcap.zstd", "over the limit of 1,000 times its size")


def test_a_record_length_in_an_index(tmp_path):
    first = ros1_header(op=b"\3", index_pos=struct.pack("<Q", 200), conn_count=b"\1") + sized(b"")
    connection = ros1_header(op=b"\7") + struct.pack("<I", 2**32 - 1)
    (tmp_path / "run.bag").write_bytes((ros1.MAGIC + first).ljust(200, b"\0") + connection)
    refused(tmp_path / "run.bag", "no valid index")


def test_messages_too_far_out_of_order(tmp_path, monkeypatch):
    monkeypatch.setattr(storage, "MAX_HELD_BYTES", 4 * MIB)
    records = [Record(time % 2, "/scan", codec.SCAN, bytes(100_000)) for time in range(200)]
    refused(save(tmp_path / "run", records), "out of order")


def test_an_array_longer_than_its_message_is_undecodable(tmp_path):
    with Bag(save(tmp_path / "run", [Record(0, "/tf", codec.TRANSFORMS, CDR + b"\xff" * 400)])) as bag:
        assert not list(bag.read(["/tf"]))
        assert bag.undecodable == {"/tf": 1}


@pytest.mark.parametrize(
    ("kind", "opening", "cause"),
    [
        (codec.TRANSFORMS, b"", "over the limit of 8 MiB"),
        (codec.CLOUD, bytes(8) + sized(b"abc\0") + bytes(8), "over the limit of 10,000 fields"),
    ],
    ids=["transforms", "fields"],
)
def test_a_list_of_very_many_parts(tmp_path, kind, opening, cause):
    data = CDR + opening + struct.pack("<I", 200_000) + bytes(9 * MIB)
    refused(save(tmp_path / "run", [Record(0, "/topic", kind, data)]), cause, 40 * MIB)


def test_a_large_array_of_numbers_is_no_fault():
    data = CDR + bytes(8) + sized(b"abc\0") + bytes(8 + 4 + 4 + 8) + sized(bytes(9 * MIB)) + b"\1"
    assert len(codec.decode(codec.typestore(), data, codec.CLOUD, False).data) == 9 * MIB


def test_a_definition_with_a_huge_fixed_list():
    topic = storage.RecordedTopic.named("/custom", "acme_msgs/Thing", "string[100000000] names")
    with pytest.raises(InputError, match="fixed list over the limit"):
        codec.typestore_for(topic)
