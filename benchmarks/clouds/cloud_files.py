"""CPU and memory to read a very large point cloud in each format, and to make Nav2's grid of it."""

import io
import math
import struct
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.page import Page, arguments
from benchmarks.replay.commands import Usage, ckis
from ckis_ros.files.clouds import write_pcd
from ckis_ros.simulation.spatial import worlds

YARD, SPACING = 80.0, 0.27  #: Metres. The cloud is made of such squares, with points this far apart.
REPEATED = 200_000  #: Points that the ASCII file repeats, since they take so long to write.

READER = """
import re, sys, time
from ckis_ros.files.clouds import read_cloud
assert len(read_cloud(sys.argv[1]).points) == int(sys.argv[2])
print(time.process_time(), int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) / 1024)
"""


def yards(count: int) -> np.ndarray:
    yard = worlds.yard(0, YARD, slope=0.0).map(SPACING).astype(np.float32)
    copies = -(-count // len(yard))
    side = math.ceil(math.sqrt(copies))
    tiles = [yard + np.float32((YARD * (i % side), YARD * (i // side), 0.0)) for i in range(copies)]
    return np.concatenate(tiles)[:count]


def _pcd_header(count: int, encoding: str) -> bytes:
    fields = "VERSION 0.7\nFIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nCOUNT 1 1 1\n"
    return f"{fields}WIDTH {count}\nHEIGHT 1\nPOINTS {count}\nDATA {encoding}\n".encode()


def write_compressed(path: Path, points: np.ndarray) -> None:
    """As LZF's runs of 32 literal bytes, each led by its length less one."""
    runs = np.insert(np.ascontiguousarray(points.T).view(np.uint8).reshape(-1, 32), 0, 31, axis=1)
    sizes = struct.pack("<II", runs.size, points.nbytes)
    with path.open("wb") as file:
        file.writelines([_pcd_header(len(points), "binary_compressed"), sizes, runs.data])


def write_ascii(path: Path, points: np.ndarray) -> None:
    np.savetxt(text := io.BytesIO(), points[:REPEATED], "%.8g")
    with path.open("wb") as file:
        file.writelines([_pcd_header(len(points), "ascii"), *[text.getvalue()] * (len(points) // REPEATED)])


def write_ply(path: Path, points: np.ndarray) -> None:
    properties = "".join(f"property float {axis}\n" for axis in "xyz")
    header = f"ply\nformat binary_little_endian 1.0\nelement vertex {len(points)}\n{properties}end_header\n"
    with path.open("wb") as file:
        file.writelines([header.encode(), points.data])


def write_las(path: Path, points: np.ndarray) -> None:
    """Version 1.2 with point format 0, in millimetres."""
    header, records = bytearray(227), np.zeros((len(points), 5), "<i4")
    header[:4], header[24:26] = b"LASF", (1, 2)
    struct.pack_into("<HIIBHI", header, 94, len(header), len(header), 0, 0, records[0].nbytes, len(points))
    struct.pack_into("<3d", header, 131, 0.001, 0.001, 0.001)
    records[:, :3] = 1000 * points
    with path.open("wb") as file:
        file.writelines([header, records.data])


FORMATS = {
    "binary PCD": (".pcd", write_pcd),
    "compressed PCD": (".pcd", write_compressed),
    "ASCII PCD": (".pcd", write_ascii),
    "binary PLY": (".ply", write_ply),
    "LAS": (".las", write_las),
}


def read(path: Path, count: int) -> Usage:
    command = [sys.executable, "-c", READER, str(path), str(count)]
    return Usage(*map(float, subprocess.check_output(command).split()))


def main() -> None:
    quick = arguments(__doc__).parse_args().quick
    page = Page("clouds.cloud_files", "Large point-cloud files", __doc__, save=not quick)
    points, usages = yards(REPEATED if quick else 20_000_000), {}
    with TemporaryDirectory() as folder:
        for name, (suffix, write) in FORMATS.items():
            for part in (points[:REPEATED], points):  # The first fills the compile cache.
                write(path := Path(folder, "cloud" + suffix), part)
                usages[f"`read_cloud`: {name}"] = read(path, len(part))
            path.unlink()
        for part in (points[:REPEATED], points):
            write_pcd(path := Path(folder, "cloud.pcd"), part)
            usages["`ckis grid`"] = ckis("grid", path, "--out", Path(folder, "grid.yaml"), "--overwrite")
    width, depth = np.ptp(points[:, :2], axis=0)
    page.text(
        f"The cloud has {len(points):,} points, {100 * SPACING:g} cm apart: copies of a simulated yard over "
        f"{width:,.0f} × {depth:,.0f} m. The figures are those of a whole process, with a warm compile cache "
        "and the file in the page cache. The compressed file holds only LZF's literal runs, so one with many "
        f"repeats may take longer. The ASCII file repeats the first {REPEATED:,} points. No target was set "
        "for these. [The node](node_3d.md) is timed until a map of this size is ready to use."
    )
    page.table(
        ["Job", "CPU (s)", "Yardsticks", "Peak RSS (MB)"],
        [
            [job, f"{u.seconds:.1f}", f"{u.yardsticks:,.0f}", f"{u.megabytes:,.0f}"]
            for job, u in usages.items()
        ],
    )
    page.write()


if __name__ == "__main__":
    main()
