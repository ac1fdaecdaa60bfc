from ckis_ros.files.saved import read_posterior, write_posterior


def test_saving_clears_what_a_killed_process_left_and_nothing_else(tmp_path):
    kept = {".pose.json.bak", "pose.json.k2j_9xq1", ".other.json.k2j_9xq1"}
    for name in (*kept, ".pose.json.k2j_9xq1", ".pose.json.00000000"):
        (tmp_path / name).write_text("{")
    write_posterior(tmp_path / "pose.json", "", "map", {"x": 1})
    assert {path.name for path in tmp_path.iterdir()} == {*kept, "pose.json"}
    assert read_posterior(tmp_path / "pose.json", "", "map") == {"x": 1}
