"""Nav2's stock params file against this package's defaults."""

from copy import copy

import numpy as np

from benchmarks.lidar import accuracy
from benchmarks.lidar.options import Options
from benchmarks.lidar.recordings import data_folder, scored
from benchmarks.page import verdict
from ckis_ros.pipeline.parameters.values import Parameters

STOCK = "wild/params/nav2/nav2_params.yaml"
MAX_RATIO = 1.25


def main() -> None:
    ours = Options(__doc__, seeds=2)
    page = ours.page("stock_params", "Nav2's stock parameters", __doc__)
    if data_folder() is None:
        print(f"Skipped: it needs {STOCK} in CKIS_DATA.")
        return
    stock = copy(ours)
    stock.parameters = Parameters.load(data_folder() / STOCK)
    rows = []
    for name in ours.recordings() + ours.chosen(["office", "warehouse"]):
        default, theirs = (
            np.median([100 * scored(accuracy.run(name, seed, options)).rmse for seed in options.seeds])
            for options in (ours, stock)
        )
        ratio = theirs / default
        rows.append([name, f"{ratio:.3f}", verdict(ratio <= MAX_RATIO)])
    page.text(
        f"The runs of [accuracy](accuracy.md), {len(ours.seeds)} seeds, with "
        "`nav2_bringup/params/nav2_params.yaml` of Nav2 a3a97043 loaded unchanged. Its RMSE may be at most "
        f"{MAX_RATIO} times that of the defaults. A ratio of exactly 1 means that every value of that file "
        "which is honoured acts as the default does."
    )
    page.table(["Run", "RMSE, stock / default", ""], rows)
    page.write()


if __name__ == "__main__":
    main()
