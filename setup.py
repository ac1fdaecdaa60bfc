"""Builds the package for both pip and colcon. Its name, version and maintainer come from package.xml."""

from glob import glob
from pathlib import Path
from xml.etree import ElementTree

from setuptools import find_packages, setup

HERE = Path(__file__).resolve().parent
MANIFEST = ElementTree.parse(HERE / "package.xml")

SWEEP = ["dask[distributed]>=2024.1"]
TEST = ["pytest>=7", "filterpy", "evo", *SWEEP]

setup(
    name=MANIFEST.findtext("name"),
    version=MANIFEST.findtext("version"),
    description=MANIFEST.findtext("description"),
    maintainer=MANIFEST.findtext("maintainer"),
    maintainer_email=MANIFEST.find("maintainer").get("email"),
    license=MANIFEST.findtext("license"),
    packages=find_packages(include=["ckis_ros", "ckis_ros.*"]),
    package_data={"": ["*.css", "*.html", "*.js", "*.xml", "py.typed"]},
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/ckis_ros"]),
        ("share/ckis_ros", ["package.xml"]),
        ("share/ckis_ros/config", glob("config/*.*")),
        ("share/ckis_ros/launch", glob("launch/*.launch.py")),
    ],
    zip_safe=False,  # Numba caches beside the source.
    install_requires=[
        "backports.zstd; python_version < '3.14'",
        "click>=8.0",
        "lz4",
        "matplotlib>=3.5",
        "numba>=0.57.1,!=0.58.0",  # 0.58.0 installs beside Humble's NumPy, and then refuses it.
        "numpy>=1.21",
        "pillow>=9.0",
        "pymap3d>=2.7",
        "pyyaml>=5.4",
        "rosbags>=0.11.9",
        "scipy>=1.8",
        "tqdm>=4.57",
    ],
    python_requires=">=3.10",
    extras_require={
        "sweep": SWEEP,
        "test": TEST,  # colcon runs pytest only if this names it.
        "dev": [*TEST, "mypy", "ruff"],
        # joblib is for `particles`, which the Makefile installs apart: it would take NumPy back to 1.x.
        "benchmarks": ["filterpy", "goodpoints==0.6.3", "joblib", "small_gicp", *SWEEP],
    },
    entry_points={
        "console_scripts": [
            "ckis = ckis_ros.cli:main",
            "ckis_localizer = ckis_ros.ros.main:main",
            "ckis_simulator = ckis_ros.demo.simulated_robot:main",
            "ckis_tf_filter = ckis_ros.ros.bringup.tf_filter:main",
        ]
    },
)
