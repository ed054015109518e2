import io
import json
import zipfile
from dataclasses import replace

import pytest

from support.cli import tf_refit
from support.machines import add_cuda, add_to_path, linux, save, with_environment
from support.preflight import made_up_plan
from support.wheels import recent_linux_files, write_wheel
from tfrefit.core.anonymity import Anonymiser
from tfrefit.core.settings import Settings
from tfrefit.explain.logs import explain_file, explain_stream
from tfrefit.pipeline.report import log_excerpt
from tfrefit.pipeline.state import save_plan

FAILURE = """ERROR: /home/ingrid/src/BUILD:1:1: Compiling x/y.cc failed: (Exit 1): gcc failed
  env HTTPS_PROXY=http://ingrid:hunter22@proxy:3128 API_TOKEN=abcdef123456
gcc: fatal error: Killed signal terminated program cc1plus
"""


def long_log(failure=FAILURE):
    noise = "".join(f"[{number} / 9000] Compiling a{number}.cc\n" for number in range(4000))
    return noise + failure + noise


def test_a_report_names_nobody_and_gives_the_same_answers(tmp_path):
    machine = linux(cuda=None, name="ingrid-laptop")
    with_environment(machine, "2.14.1", root="/home/ingrid/env", numpy="2.0.2")
    add_to_path(machine, "PATH", add_cuda(machine, "12.2", "/scratch/ingrid/cuda") + "/bin")
    snapshot, out = save(machine, tmp_path), tmp_path / "new" / "report.zip"
    (log := tmp_path / "build.log").write_text(long_log())
    wheel = write_wheel(tmp_path, recent_linux_files())
    tf_refit("report", "--snapshot", snapshot, "--wheel", wheel, "--log", log, "--out", out, code=0)

    with zipfile.ZipFile(out) as archive:
        members = {name: archive.read(name).decode() for name in archive.namelist()}
    assert set(members) == {"snapshot.json", "needs.json", "diagnosis.json", "diagnosis.txt", "log.txt"}
    assert not any(
        word in text for text in members.values() for word in ("ingrid", "hunter22", "abcdef123456")
    )
    assert len(members["log.txt"]) < log.stat().st_size / 20

    original = tf_refit("doctor", "--snapshot", snapshot, "--wheel", wheel, "--json", code=1).stdout
    again = tf_refit("doctor", "--snapshot", out, "--json", code=1).stdout
    alias = json.loads(again)["machine"].removesuffix("-laptop")
    assert (
        json.loads(again)
        == json.loads(original.replace("ingrid", alias))
        == json.loads(members["diagnosis.json"])
    )
    assert explain_file(out).recognised and explain_file(out).kind == explain_file(log).kind


def test_a_report_holds_this_directorys_plan_and_log_and_no_others(tmp_path, home, monkeypatch):
    snapshot = save(linux(), tmp_path)
    for number, (name, tag) in enumerate([("mine", "v2.14.1"), ("theirs", "v2.15.1"), ("empty", None)]):
        (tmp_path / name).mkdir()
        monkeypatch.chdir(tmp_path / name)
        if tag:
            save_plan(plan := replace(made_up_plan(tmp_path, tag=tag), toolchain_digest=name), Settings())
            (home / "logs" / f"20260101-00000{number}-build-{plan.digest[:8]}.log").write_text(
                f"log of {name}"
            )

    def members(name):
        tf_refit("report", "--snapshot", snapshot, cwd=tmp_path / name, code=0)
        with zipfile.ZipFile(tmp_path / name / "tf-refit-report.zip") as archive:
            return {each: archive.read(each).decode() for each in archive.namelist()}

    assert members("empty").keys() == {"snapshot.json", "diagnosis.txt"}
    mine = members("mine")
    assert (mine["log.txt"], json.loads(mine["plan.json"])["recipe"]["tag"]) == ("log of mine\n", "v2.14.1")


def test_a_machine_with_no_tensorflow_still_gets_a_report(tmp_path):
    said = tf_refit("report", "--snapshot", save(linux(), tmp_path), cwd=tmp_path, code=0)
    assert "no diagnosis" in said.stderr
    tf_refit("doctor", "--snapshot", tmp_path / "tf-refit-report.zip", "--tensorflow", "2.15.0", code=0)


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [(["--log", "absent.log"], "Cannot read the log"), (["--out", "linux.json"], "would overwrite")],
)
def test_bad_input_writes_nothing(tmp_path, flags, complaint):
    snapshot = save(linux(), tmp_path)
    assert complaint in tf_refit("report", "--snapshot", snapshot, *flags, cwd=tmp_path, code=2).stderr
    assert list(tmp_path.iterdir()) == [snapshot]


def test_the_excerpt_keeps_a_step_that_is_named_long_before_its_error():
    first, *rest = FAILURE.splitlines(keepends=True)
    log = long_log("".join([first, *["In file included from a.h:1,\n"] * 500, *rest])).encode()
    whole, part = (
        explain_stream(io.BytesIO(one), "") for one in (log, log_excerpt(io.BytesIO(log), "").encode())
    )
    assert (part.kind, part.targets) == (whole.kind, whole.targets) and whole.targets


@pytest.mark.parametrize(
    ("user", "home", "text", "expected"),
    [
        (
            "ola",
            "/gpfs/g1/ola",
            "/gpfs/g1/ola/x /tmp/_bazel_ola/y Motorola",
            "/home/user/x /tmp/_bazel_user/y Motorola",
        ),
        (
            "jsmith",
            "/home/jsmith",
            "/scratch/jsmith2024 /data/labJSmithOld/x",
            "/scratch/user2024 /data/labuserOld/x",
        ),
        ("ada", "/home/ada", "/s/ada2 /s/metadata 04f1ada77", "/s/user2 /s/metadata 04f1ada77"),
        ("alex", "/home/alex", "/s/alexdata/a_alex", "/s/userdata/a_user"),
        ("tensor", "/home/tensor", "/s/tensor2/tensorflow", "/s/user2/tensorflow"),
        ("nvidia", "/home/nvidia", "/s/site-packages/nvidia/cudnn", "/s/site-packages/nvidia/cudnn"),
        ("root", "/root", "/root/a /opt/rh/x/root/usr", "/home/user/a /opt/rh/x/root/usr"),
        ("r", "/home/r", "/home/r/venv -r req.txt", "/home/user/venv -r req.txt"),
        (
            "root",
            "/root",
            "C:\\Users\\Åsa Berg\\x;/mnt/c/Users/åsa berg/y",
            "C:\\Users\\user\\x;/mnt/c/Users/user/y",
        ),
    ],
)
def test_names_and_homes_are_replaced_and_other_words_are_not(monkeypatch, user, home, text, expected):
    monkeypatch.setenv("HOME", home)
    monkeypatch.setenv("LOGNAME", user)
    assert Anonymiser(text).text(text) == expected
