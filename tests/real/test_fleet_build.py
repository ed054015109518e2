"""From a lab's snapshots to an installed wheel, with a rehearsal on the real source, Bazel and CUDA."""

import json
import subprocess
import sys

import pytest

from sandbox import parts
from support.cli import tf_refit
from support.rehearsal import architectures
from tfrefit.core.data import CONFIGS

LAB = CONFIGS / "example-lab"


@pytest.mark.slow
def test_builds_what_this_host_can_then_resumes_and_serves_it(tmp_path):
    settings = {
        "CUDA": parts.cuda(),
        "PYTHON": parts.python(),
        "BAZEL": parts.bazel(),
        "RULES": parts.rules(),
    }
    variables = {f"TFREFIT_{name}": value for name, value in settings.items()}
    command = ["fleet", "--machines", LAB, "--source", parts.source_tree(), "--build", "--rehearse", "--json"]

    first, second = (
        wheel["build"] for wheel in json.loads(tf_refit(*command, env=variables, code=1).stdout)["wheels"]
    )
    assert (first["status"], first["rehearsal"], second["status"]) == ("passed", True, "not run")
    assert architectures(first["path"], tmp_path) == ({"61", "75", "86"}, {"86"})

    again = tf_refit(*command, env=variables, code=1)
    assert json.loads(again.stdout)["wheels"][0]["build"] == first
    assert "Running Bazel" not in again.stderr

    index = tmp_path / "index"
    tf_refit("publish", "--to", index, "--without-gpu-test", code=0)
    answer = tf_refit("which", "--index", index, "--snapshot", LAB / "desk3.json", "--json", code=0)
    pip = [sys.executable, "-m", *json.loads(answer.stdout)["pip"], "--index-url", tmp_path.as_uri()]
    subprocess.run([*pip, "--no-deps", "--target", tmp_path / "site"], check=True)
    assert (tmp_path / "site/tfrefit_rehearsal/librehearsal.so").exists()
    tf_refit("which", "--index", index, "--snapshot", LAB / "node1.json", "--tag", "2.14.1", code=1)
