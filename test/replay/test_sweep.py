import json
import shutil
import subprocess
import sys
from contextlib import ExitStack

import pytest
from PIL import Image
from replay.commands import ckis, office, replay, rows

from ckis_ros.replay.sweep import run as sweeping

BUDGETS = ("--vary", "compression_budget:=0.03,0.1")


@pytest.fixture
def site(run, tmp_path):
    folder = shutil.copytree(run, tmp_path / "site")
    (folder / "info.json").write_text(json.dumps({"initial_pose": office().truth.at(0)}))
    return folder


def sweep(out, *arguments):
    code, output = ckis("sweep", "--out", out, "--seeds", 2, "--duration", 2, *arguments)
    assert code == 0, output
    return output


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ('{"initialPose": [1, 2, 3]}', "rename 'initialPose'"),
        ('{"initial_pose": "123"}', "not '123'"),
        ('{"initial_pose": []}', "not []"),
        ('{"initial_pose": [1, 2, NaN]}', "nan"),
        ("[1, 2, 3]", "must be JSON"),
    ],
)
def test_a_pose_in_info_json_is_never_passed_over(site, tmp_path, text, named):
    (site / "info.json").write_text(text)
    code, output = ckis("sweep", site, "--out", tmp_path / "out", "--workers", 0)
    assert code != 0
    assert named in output


def test_a_superseded_parameter_is_not_varied(site, tmp_path):
    code, output = ckis("sweep", site, "--out", tmp_path / "out", "--vary", "max_beams:=30,60")
    assert code != 0
    assert "superseded" in output


def errors(out):
    return {(row["setting"], row["seed"]): row["rmse_m"] for row in rows(out / "trials.csv")}


def test_a_trial_is_a_replay_and_the_best_setting_comes_first(site, options, tmp_path):
    out = tmp_path / "out"
    output = sweep(out, site, *BUDGETS, "--vary", "laser_max_range:=0.2,100", "--workers", 0)
    assert "8 trials, 0 reused" in output
    ranking = rows(out / "ranking.csv")
    assert [row["setting"].split()[1] for row in ranking] == 2 * ["laser_max_range:=100"] + 2 * [
        "laser_max_range:=0.2"
    ]
    assert float(ranking[0]["rmse_m"]) <= float(ranking[1]["rmse_m"])
    single = replay(
        site / "bag",
        tmp_path / "one",
        *options,
        "--duration",
        2,
        "--seed",
        1,
        "-p",
        "compression_budget:=0.1",
    )
    key = ("compression_budget:=0.1 laser_max_range:=100", "1")
    assert float(errors(out)[key]) == single["errors"]["position_rmse_m"]
    with Image.open(out / "ranking.png") as plot:
        assert plot.width > 1000


def test_resuming_reuses_only_what_still_holds(site, tmp_path, monkeypatch):
    out, arguments = tmp_path / "out", (site, *BUDGETS, "--workers", 0)
    sweep(out, *arguments, "--seeds", 1)
    run_trials = sweeping.run_trials

    def interrupted(*arguments):
        yield next(run_trials(*arguments))
        raise KeyboardInterrupt

    earlier = (out / "ranking.csv").read_text()
    with monkeypatch.context() as patch:
        patch.setattr(sweeping, "run_trials", interrupted)
        assert ckis("sweep", "--out", out, "--seeds", 2, "--duration", 2, *arguments)[0] != 0
    assert (out / "ranking.csv").read_text() == earlier
    assert "4 trials, 3 reused" in sweep(out, *arguments)
    next((out / sweeping.RESULTS).iterdir()).write_text('{"version": 1, "upd')
    assert "4 trials, 3 reused" in sweep(out, *arguments)
    image = bytearray((site / "map.pgm").read_bytes())
    image[-1] ^= 1
    (site / "map.pgm").write_bytes(image)
    assert "4 trials, 0 reused" in sweep(out, *arguments)


def test_a_failed_run_does_not_stop_the_rest(site, tmp_path):
    (tmp_path / "=broken.bag").write_text("not a bag")
    out = tmp_path / "out"
    code, output = ckis("sweep", tmp_path / "=broken.bag", site, "--out", out, "--seeds", 1, "--workers", 0)
    assert code == 1
    assert "not a ROS 1 bag" in output
    broken, good = rows(out / "trials.csv")
    assert (broken["run"], good["failure"]) == ("'=broken.bag", "")
    assert float(rows(out / "ranking.csv")[0]["rmse_m"]) == pytest.approx(float(good["rmse_m"]))


@pytest.mark.parametrize(
    ("vary", "cause"),
    [
        ("alpha1=0.1", "NAME:=VALUE"),
        ("alpha1:=", "NAME:=VALUE"),
        ("alfa1:=1,2", "alpha1"),
        ("alpha1:=1,-1", "alpha1"),
    ],
)
def test_bad_values_are_refused_before_anything_runs(site, tmp_path, vary, cause):
    code, output = ckis("sweep", site, "--out", tmp_path / "out", "--vary", vary)
    assert code != 0
    assert cause in output
    assert not (tmp_path / "out").exists()


def test_a_folder_that_is_no_sweep_is_not_resumed(site):
    assert "--overwrite" in ckis("sweep", site, "--out", site)[1]


def test_local_workers_give_the_same_as_one_process(site, tmp_path):
    pytest.importorskip("distributed", reason="needs the sweep extra")
    sweep(tmp_path / "serial", site, *BUDGETS, "--workers", 0)
    command = [sys.executable, "-m", "ckis_ros", "sweep", site, *BUDGETS, "--seeds", "2", "--duration", "2"]
    result = subprocess.run(
        [*command, "--out", tmp_path / "local", "--workers", "2"], capture_output=True, text=True
    )
    assert (result.returncode, result.stderr) == (0, "")
    assert errors(tmp_path / "local") == errors(tmp_path / "serial")


def test_a_scheduler_with_two_workers(site, tmp_path):
    distributed = pytest.importorskip("distributed", reason="needs the sweep extra")
    address_file = tmp_path / "scheduler.json"
    loopback = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
    worker = ("worker", "--no-nanny", "--nthreads", "1", "--local-directory", tmp_path)
    with ExitStack() as stack:
        for role in (("scheduler", "--port", "0"), worker, worker):
            command = [sys.executable, "-m", "dask", *role, *loopback, "--scheduler-file", address_file]
            process = stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL))
            stack.callback(process.kill)
        client = stack.enter_context(distributed.Client(scheduler_file=str(address_file), timeout=60))
        client.wait_for_workers(2, timeout=60)
        sweep(tmp_path / "cluster", site, *BUDGETS, "--scheduler", client.scheduler.address)
        executed = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert len(executed) == 2
    assert min(executed.values()) >= 1
    sweep(tmp_path / "serial", site, *BUDGETS, "--workers", 0)
    assert errors(tmp_path / "cluster") == errors(tmp_path / "serial")


@pytest.mark.parametrize("name", ["random_seed", "map_file", "initial_pose.x"])
def test_varying_what_an_option_decides_is_refused(run, options, tmp_path, name):
    code, output = ckis("sweep", run / "bag", *options, "--vary", f"{name}:=1,2", "--out", tmp_path / "out")
    assert code != 0
    assert f"--vary {name} would have no effect" in output
