"""No file that a command is told to write may be one that it reads."""

import shlex
from dataclasses import replace

import pytest

from support import machines
from support.cli import tf_refit
from support.preflight import made_up_plan
from tfrefit.core.errors import RefitError
from tfrefit.dependencies.model import Supply
from tfrefit.dependencies.store import replacement_at
from tfrefit.upkeep.mirror import make_bundle


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def folder(tmp_path):
    machines.save(machines.linux(name="a1"), tmp_path)
    (tmp_path / "alias").symlink_to(tmp_path)
    for name in ("hosts.txt", "ssh.conf", "tf.whl"):
        (tmp_path / name).write_text("# nothing\n")
    (tmp_path / "tf-refit.toml").write_text('tag = "v2.14.1"\n')
    (tmp_path / "other.toml").write_text('snapshot = "a1.json"\n')
    return tmp_path


@pytest.mark.parametrize(
    "command",
    [
        "fleet --machines . --report a1.json",
        "fleet --machines . --report alias/a1.json",
        "fleet --machines . --report tf-refit.toml",
        "fleet --hosts hosts.txt --report ./hosts.txt",
        "fleet --hosts hosts.txt --ssh-config ssh.conf --report ssh.conf",
        "detect --config other.toml --save a1.json",
        "detect --config other.toml --save other.toml",
        "test --wheel tf.whl --junit tf.whl",
        "test --wheel tf.whl --junit tf-refit.toml",
        "report --snapshot a1.json --out tf-refit.toml",
    ],
)
def test_is_refused_and_nothing_changes(folder, command):
    before = contents(folder)
    assert "would overwrite" in tf_refit(*shlex.split(command), cwd=folder, code=2).stderr
    assert contents(folder) == before


def test_a_report_may_lie_among_the_snapshots_but_not_pass_for_one(folder):
    (folder / "lab.html").write_text("An earlier report")
    tf_refit("fleet", "--machines", ".", "--report", "lab.html", cwd=folder, code=0)
    assert "a1" in (folder / "lab.html").read_text()
    refused = tf_refit("fleet", "--machines", "alias", "--report", "a2.json", cwd=folder, code=2)
    assert "taken for a snapshot" in refused.stderr


@pytest.mark.parametrize("is_replacement", [False, True])
def test_a_bundle_does_not_replace_an_archive_that_the_plan_reads(tmp_path, is_replacement):
    (archive := tmp_path / "tf.zip").write_text("the source")
    plan = made_up_plan(tmp_path)
    if is_replacement:
        plan = replace(plan, supply=Supply(replacements={"zlib": replacement_at("zlib", archive)}))
    else:
        plan = replace(plan, source=replace(plan.source, origin=str(archive)))
    with pytest.raises(RefitError, match="would overwrite"):
        make_bundle(plan, archive)
