"""Reading point clouds. The files are written here, byte by byte, from the formats' specifications."""

import struct
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

from ckis_ros.errors import InputError
from ckis_ros.files.clouds import is_cloud, read_cloud, write_pcd

POINTS = np.random.default_rng(0).integers(-400, 400, (60, 3)) / 8  # Exact in every format.
UTM = np.array([634_762.001, 5_185_088.002, 2_979.003])


def lzf(content):
    """Greedy LZF, with literals, short and long repeats, and repeats that overlap their own output."""
    packed, literal, seen, at = bytearray(), bytearray(), {}, 0
    while at < len(content):
        source, length = seen.get(content[at : at + 3], -9000), 0
        seen[content[at : at + 3]] = at
        if at - source <= 8192:
            while length < min(264, len(content) - at) and content[source + length] == content[at + length]:
                length += 1
        if length < 3:
            literal.append(content[at])
        if literal and (length >= 3 or len(literal) == 32 or at + 1 == len(content)):
            packed += bytes([len(literal) - 1]) + literal
            literal.clear()
        if length >= 3:
            high, low = divmod(at - source - 1, 256)
            packed += bytes([(length - 2) << 5 | high, low] if length < 9 else [224 | high, length - 9, low])
        at += length if length >= 3 else 1
    return bytes(packed)


def table(points, kind):
    fields = [("histogram", "u2", 3), ("z", kind), ("_", "u1", 3), ("x", kind), ("y", kind), ("ring", "i1")]
    records = np.zeros(len(points), fields)
    records["histogram"], records["ring"] = 7, 3
    records["x"], records["y"], records["z"] = points.T
    return records


def lines(records):
    rows = np.column_stack([records[name] for name in records.dtype.names]).tolist()
    return "".join(" ".join(map(repr, row)) + "\n" for row in rows).encode()


def pcd(encoding, points=POINTS, size=4, total=None):
    records, total = table(points, f"<f{size}"), len(points) if total is None else total
    header = (
        f"# .PCD v0.7\nVERSION .7\nFIELDS histogram z _ x y ring\nSIZE 2 {size} 1 {size} {size} 1\n"
        f"TYPE U F U F F I\nCOUNT 3 1 3 1 1 1\nWIDTH {total // 2}\nHEIGHT 2\nVIEWPOINT 5 5 5 0 1 0 0\n"
        f"POINTS {total}\nDATA {encoding}\n"
    ).encode()
    if encoding != "binary_compressed":
        return header + (lines(records) if encoding == "ascii" else records.tobytes())
    content = b"".join(records[name].tobytes() for name in records.dtype.names if name != "_")
    packed = lzf(content)
    return header + struct.pack("<II", len(packed), len(content)) + packed


def ply(encoding, points=POINTS, size=4, total=None):
    order, kind = ">" if "big" in encoding else "<", {4: "float", 8: "float64"}[size]
    records = np.zeros(len(points), [("red", "u1"), *((axis, f"{order}f{size}") for axis in "xyz")])
    records["x"], records["y"], records["z"] = points.T
    header = (
        f"ply\nformat {encoding} 1.0\ncomment by Zoë\nelement camera 1\nproperty short focal\n"
        "element strip 2\nproperty list ushort int indices\nproperty uchar flag\n"
        f"element vertex {len(points) if total is None else total}\nproperty uchar red\n"
        f"property {kind} x\nproperty {kind} y\nproperty {kind} z\n"
        "element face 1\nproperty list uchar int vertex_indices\nend_header\n"
    ).encode()
    if encoding == "ascii":
        return header + b"50\n2 1 2 0\n1 5 0\n" + lines(records) + b"3 0 1 2\n"
    before = struct.pack(f"{order}hH2iBHiB", 50, 2, 1, 2, 0, 1, 5, 0)
    return header + before + records.tobytes() + struct.pack(f"{order}B3i", 3, 0, 1, 2)


def las(minor, points=POINTS, total=None, projection=(0, b""), point_format=1, **_):
    header = bytearray({3: 235, 4: 375}.get(minor, 227))
    total, offset = len(points) if total is None else total, np.round(points[0])
    number, content = projection
    described = struct.pack("<2x16sHH32x", b"LASF_Projection", number, len(content)) + content
    header[:4], header[24:26] = b"LASF", (1, minor)
    sizes = len(header), len(header) + len(described), 1, point_format, 33, total * (minor < 4)
    struct.pack_into("<HIIBHI", header, 94, *sizes)
    struct.pack_into("<6d", header, 131, 0.001, 0.001, 0.0005, *offset)
    if minor == 4:
        struct.pack_into("<Q", header, 247, total)
    records = np.zeros(len(points), [("xyz", "<i4", 3), ("rest", "u1", 21)])
    records["xyz"] = np.round((points - offset) / (0.001, 0.001, 0.0005))
    return bytes(header) + described + records.tobytes()


TEXT_HEADED = [
    *((pcd, encoding) for encoding in ("ascii", "binary", "binary_compressed")),
    *((ply, encoding) for encoding in ("ascii", "binary_little_endian", "binary_big_endian")),
]
FORMS = [*TEXT_HEADED, *((las, minor) for minor in range(5))]


@pytest.fixture
def read(tmp_path):
    def points_of(make, content):
        path = tmp_path / f"site.{make.__name__.upper()}"
        path.write_bytes(content)
        points, origin = read_cloud(path)
        assert (points.dtype, origin.dtype, points.flags.c_contiguous) == (np.float32, np.float64, True)
        assert (origin == np.round(origin)).all()
        return points + origin

    return points_of


@pytest.mark.parametrize(("make", "form"), FORMS)
def test_every_form_gives_its_points_even_in_utm(read, make, form):
    assert np.array_equal(read(make, make(form)), POINTS)
    assert np.abs(read(make, make(form, POINTS + UTM, size=8)) - (POINTS + UTM)).max() < 1e-5


@pytest.mark.parametrize(("make", "form"), TEXT_HEADED)
def test_missing_points_are_dropped(read, make, form):
    points = POINTS.copy()
    points[0], points[5, 1], points[6, 2], points[59, 0] = np.nan, np.inf, -np.inf, np.finfo("f4").max
    assert np.array_equal(read(make, make(form, points)), np.delete(POINTS, [0, 5, 6, 59], axis=0))
    with pytest.raises(InputError, match="none of its 60 points"):
        read(make, make(form, points * np.nan))


@pytest.mark.parametrize(("make", "form"), TEXT_HEADED)
def test_a_file_saved_on_windows_gives_the_same(read, make, form):
    content = make(form)
    end = content.index(b"\n", content.index(b"DATA" if make is pcd else b"end_header")) + 1
    header, body = content[:end].replace(b" ", b" \t").replace(b"\n", b"\n\n", 2), content[end:]
    if form == "ascii":
        body = body.replace(b"\n", b" \n\n# a remark\n", 9).replace(b"\n", b"\r\n")
    saved = b"\xef\xbb\xbf" + header.replace(b"\n", b"\r\n") + body + b"\r\n\r\n"
    assert np.array_equal(read(make, saved), POINTS)


def test_a_pcd_needs_only_one_of_its_counts(read):
    assert np.array_equal(read(pcd, pcd("binary").replace(b"WIDTH 30", b"WIDTH 0")), POINTS)
    assert np.array_equal(read(pcd, pcd("binary").replace(b"POINTS 60\n", b"")), POINTS)


@pytest.mark.parametrize("encoding", ["ascii", "binary", "binary_compressed"])
def test_a_cloud_of_many_chunks_keeps_its_precision(read, encoding):
    along = np.arange(140_000)
    points = UTM + np.column_stack([along // 100, along % 1000 / 7, along % 13])
    points[:40_000] = 0  # Rays with no return must not draw the origin away.
    assert np.abs(read(pcd, pcd(encoding, points, size=8)) - points)[40_000:].max() < 1e-4


@pytest.mark.parametrize(("make", "form"), FORMS)
def test_a_truncated_file_is_refused(read, make, form):
    content = make(form)
    for length in range(0, len(content) - 20, 23):
        with pytest.raises(InputError, match=r"map .*site\.\w+: .*(empty|cut short|damaged|not a P|fewer)"):
            read(make, content[:length])


@pytest.mark.parametrize(("make", "form"), FORMS)
def test_a_damaged_file_is_read_or_refused(read, make, form):
    rng, content, refused = np.random.default_rng(1), make(form), 0
    for _ in range(150):
        damaged = np.frombuffer(content, np.uint8).copy()
        damaged[rng.integers(0, 450, 3)] = rng.integers(0, 256, 3)
        try:
            assert np.isfinite(read(make, damaged.tobytes())).all()
        except InputError:
            refused += 1
    assert refused


@pytest.mark.parametrize(("make", "form"), FORMS)
@pytest.mark.parametrize(
    ("total", "cause"), [(0, "no points"), (2 * 10**8, "cut short|damaged"), (10**9, "limit of 200,000,000")]
)
def test_a_wrong_count_allocates_nothing(read, make, form, total, cause):
    read(make, make(form))
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=cause):
            read(make, make(form, total=total))
        assert tracemalloc.get_traced_memory()[1] < 1e7
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("make", "content", "cause"),
    [
        (pcd, pcd("ascii", total=59), "more lines than the 59 points"),
        (pcd, pcd("ascii", np.array([[1, 2, 3], [4.5, 5, 6]])).replace(b"4.5", b"4,5"), "point 2 .*4,5"),
        (pcd, pcd("binary").replace(b" x ", b" a "), "lack x; their fields are: histogram"),
        (pcd, pcd("binary").replace(b"COUNT 3", b"COUNT 99999999999"), "over the limit"),
        (pcd, pcd("binary").replace(b"SIZE 2 ", b"SIZE "), "6 FIELDS, but 5 values of SIZE"),
        (pcd, pcd("zipped"), "'zipped', not"),
        (pcd, ply("ascii"), "not a PCD file"),
        (pcd, b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (las, las(2, point_format=0x81), "laszip"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_names_the_cause(read, make, content, cause):
    with pytest.raises(InputError, match=cause):
        read(make, content)


def geo_keys(*pairs):
    return 34735, np.array(
        [(1, 1, 0, len(pairs)), *((key, 0, 1, value) for key, value in pairs)], "<u2"
    ).tobytes()


GEOGRAPHIC = b'GEOGCS["NAD83",UNIT["degree",0.0174532925199433]]'
PROJECTED = b'PROJCS["Oregon (ft)",' + GEOGRAPHIC + b',UNIT["foot",0.3048,AUTHORITY["EPSG","9002"]]]'


@pytest.mark.parametrize(
    ("projection", "units"),
    [
        (geo_keys((1024, 1), (3076, 9001)), 1),
        (geo_keys((1024, 1), (3076, 9003)), 1200 / 3937),
        (geo_keys((3076, 9001), (4099, 9002)), (1, 1, 0.3048)),
        ((2112, PROJECTED + b"\0"), 0.3048),
        ((2112, b'COMPD_CS["",' + PROJECTED + b',VERT_CS["",UNIT["metre",1]]]'), (0.3048, 0.3048, 1)),
    ],
)
def test_feet_become_metres(read, projection, units):
    assert np.allclose(read(las, las(4, projection=projection)), POINTS * units, rtol=0, atol=1e-5)


@pytest.mark.parametrize("projection", [geo_keys((1024, 2)), (2112, GEOGRAPHIC)])
def test_degrees_are_refused(read, projection):
    with pytest.raises(InputError, match="longitudes"):
        read(las, las(2, projection=projection))


@pytest.mark.parametrize(
    ("name", "advice"), [("a.LAZ", "laszip"), ("a.e57", "CloudCompare"), ("a.pcd", "No such file")]
)
def test_what_cannot_be_read_gets_advice(tmp_path, name, advice):
    assert is_cloud(name)
    with pytest.raises(InputError, match=f"{name}.*{advice}"):
        read_cloud(tmp_path / name)


def test_telling_a_cloud_from_a_grid_imports_no_reader():
    code = """
import sys
from ckis_ros.files.clouds import is_cloud
assert is_cloud("a.Ply") and not is_cloud("a.pcd.yaml")
assert not [name for name in sys.modules if name.startswith("ckis_ros.files.clouds.")]
"""
    subprocess.run([sys.executable, "-c", code], check=True, cwd=Path(__file__).parents[2])


@pytest.mark.parametrize(("shift", "size"), [(0.001, 4), (16_000.001, 4), (40_000.002, 8), (UTM, 8)])
def test_a_written_cloud_keeps_its_millimetres(tmp_path, shift, size):
    write_pcd(tmp_path / "a.pcd", POINTS + shift)
    points, origin = read_cloud(tmp_path / "a.pcd")
    assert np.abs(points + origin - POINTS - shift).max() < 0.0005
    assert f"SIZE {size}".encode() in (tmp_path / "a.pcd").read_bytes()


def test_real_files(data):
    folder = data / "clouds"
    for row in (folder / "MANIFEST.tsv").read_text().splitlines()[1:]:
        name, *_, total = row.split("\t")
        points, origin = read_cloud(folder / name)
        assert len(points) == int(total)
        assert np.abs(points).max() < 300
        if name == "VZ6000_1.las":  # Its header states its bounds.
            bounds = np.frombuffer((folder / name).read_bytes(), "<f8", 6, 179).reshape(3, 2).T
            assert np.abs(np.array([points.max(axis=0), points.min(axis=0)]) + origin - bounds).max() < 0.011
    one, other = (read_cloud(folder / f"lidar_stick_map.{suffix}") for suffix in ("pcd", "ply"))
    assert np.array_equal(one.points, other.points)
