import json

from support.cli import tf_refit
from support.machines import linux, save, windows
from tfrefit.releases import latest_versions


def test_json_has_every_series_and_the_pick(tmp_path):
    snapshot = save(linux(cuda="11.8", cudnn="8.6.0", compilers=["gcc 9.3.1"]), tmp_path)
    matrix = json.loads(tf_refit("matrix", "--snapshot", snapshot, "--json", code=0).stdout)
    rows = {row["tag"]: row for row in matrix["releases"]}
    assert (matrix["format"], matrix["pick"], len(rows)) == (1, "v2.14.1", len(latest_versions()))
    assert [rows[tag]["verdict"] for tag in ("v2.13.1", "v2.12.1", "v2.11.1")] == [
        "expected to work",
        "tested upstream",
        "impossible",
    ]
    assert "Python 3.7 to 3.10" in rows["v2.11.1"]["problems"][0]["cause"]


def test_a_problem_that_every_release_shares_is_said_once(tmp_path):
    snapshot = save(windows(gpus=[]), tmp_path)
    text = tf_refit("matrix", "--snapshot", snapshot, code=1).stdout
    assert text.count("No GPU was found") == 1
    assert "no native GPU build" in text
    assert "picks v2.10.1" in tf_refit("matrix", "--snapshot", snapshot, "--compute", "86", code=0).stdout
