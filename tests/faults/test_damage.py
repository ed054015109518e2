"""Damaged caches, a full disk and two commands at once give the same wheel or a clear error."""

import random
import shlex
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support.cli import TF_REFIT, tf_refit
from support.miniature import configure_flags, make_tree, serving
from support.rehearsal import architectures
from tfrefit.core.files import remove_tree

pytestmark = pytest.mark.slow


@pytest.fixture
def configure(tmp_path):
    with serving(tmp_path / "served") as url:
        yield ["configure", *configure_flags(make_tree(tmp_path / "tree", tmp_path / "served", url))]


def wheel_of(finished):
    return Path(finished.stdout.splitlines()[-1])


def damage(file, chance):
    """In place, as a failing disk would: cut short, or with one byte changed."""
    content = bytearray(file.read_bytes())
    if content and chance.random() < 0.5:
        content[chance.randrange(len(content))] ^= 0x01
    else:
        content = content[: len(content) // 2]
    file.chmod(file.stat().st_mode | 0o200)
    file.write_bytes(content)


@pytest.mark.parametrize(
    "patterns",
    [
        ("results/**/*.json", "*/.*.seal", "work/*/files.json", "state/*.json"),
        ("sources/[!.]*/tensorflow/kernel.cu", "tools/[!.]*/**/A-server.jar"),
        ("work/*/tensorflow/.tf_configure.bazelrc", "work/*/tensorflow/tensorflow/compile.sh"),
        ("disk-cache/cas/**/*", "repository-cache/**/file"),
        ("disk-cache/ac/**/*",),
        ("bazel/*/action_cache/*", "bazel/*/execroot/*/bazel-out/*/bin/tensorflow/libminiature.so"),
        ("environments/[!.]*/bin/patchelf", "environments/[!.]*/pyvenv.cfg"),
    ],
    ids=lambda patterns: patterns[0].partition("/*")[0],
)
def test_damage_gives_the_same_wheel_or_an_error_whose_advice_works(configure, home, patterns):
    wheel = wheel_of(tf_refit(*configure, "build", env={"UV_LINK_MODE": "copy"}, code=0))
    expected, chance = wheel.read_bytes(), random.Random(0)
    for pattern in patterns:
        files = [file for file in sorted(home.glob(pattern)) if file.is_file()]
        assert files, pattern
        for file in files:
            damage(file, chance)
    damage(wheel, chance)
    if patterns[0].startswith(("disk-cache", "environments")):
        remove_tree(home / "bazel")
    if patterns[0].startswith("environments"):
        remove_tree(home / "disk-cache")

    again = tf_refit(*configure, "build")
    if again.returncode:
        assert "next:" in again.stderr and "tf-refit clean" in again.stderr, again.stderr
        tf_refit("clean", "--all", code=0)
        again = tf_refit(*configure, "build", code=0)
    assert wheel_of(again).read_bytes() == expected


@pytest.mark.parametrize("room", ["16k", "20m", "110m", "150m"])
def test_a_full_disk_is_named_and_the_build_continues_once_there_is_room(configure, home, tmp_path, room):
    command = shlex.join(
        map(str, [TF_REFIT, *configure, "--out", tmp_path / "out", "build", "--skip-preflight"])
    )
    script = f"""
        mount -t tmpfs -o size={room} tmpfs {home} || exit 90
        {command} 2> {tmp_path}/full.txt && exit 91
        mount -o remount,size=2g {home} && {command}
    """
    finished = subprocess.run(["unshare", "-rm", "sh", "-c", script], capture_output=True, text=True)
    said = (tmp_path / "full.txt").read_text()
    assert finished.returncode == 0, said + finished.stderr
    assert "Traceback" not in said and ("space" in said or "disk is full" in said), said
    assert architectures(wheel_of(finished), tmp_path) == ({"75"}, {"75"})


def test_two_builds_at_once_each_get_their_own_wheel(configure, tmp_path):
    def build(capability):
        flags = [capability if flag == "7.5" else flag for flag in configure]
        return wheel_of(tf_refit(*flags, "build", code=0))

    with ThreadPoolExecutor() as pool:
        older, newer = pool.map(build, ["6.1", "8.6"])
    assert architectures(older, tmp_path) == ({"61"}, {"61"})
    assert architectures(newer, tmp_path) == ({"86"}, {"86"})
