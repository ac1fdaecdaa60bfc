"""The kinds of input. A kind listed here gets its numbered parameters, their validation and their docs."""

from ckis_ros.pipeline.inputs.adapter import Adapter
from ckis_ros.pipeline.inputs.cloud import CloudAdapter
from ckis_ros.pipeline.inputs.custom import CustomAdapter
from ckis_ros.pipeline.inputs.gnss import GnssAdapter
from ckis_ros.pipeline.inputs.landmarks import LandmarkAdapter
from ckis_ros.pipeline.inputs.livox import LivoxAdapter
from ckis_ros.pipeline.inputs.pose import PoseAdapter
from ckis_ros.pipeline.inputs.ranging import RangeAdapter
from ckis_ros.pipeline.inputs.scan import ScanAdapter

KINDS: dict[str, type[Adapter]] = {
    "scan": ScanAdapter,
    "cloud": CloudAdapter,
    "livox": LivoxAdapter,
    "range": RangeAdapter,
    "landmark": LandmarkAdapter,
    "gnss": GnssAdapter,
    "pose": PoseAdapter,
    "sensor": CustomAdapter,
}
