"""Killed at any point, the next run gives what an undisturbed one gives. See `scripts/kill-test`."""

import json
import os
import random
import shutil
import signal
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from support.cli import CHECKOUT, tf_refit
from support.indexes import built_wheel, record_test
from support.miniature import configure_flags, make_tree, serving
from support.wheels import recent_linux_files, write_wheel
from tfrefit.core.files import remove_tree, sha256_of

KILLER = CHECKOUT / "tests" / "support" / "killer.py"
POINTS = {"fetch": 40, "patch": 24, "configure": 40, "build": 16, "repack": 40, "publish": 40}
QUICK = {"fetch": 3, "patch": 2, "configure": 2, "build": 0, "repack": 3, "publish": 3}
PATCH = """symptom: a test
--- a/tensorflow/kernel.cu
+++ b/tensorflow/kernel.cu
@@ -1 +1,2 @@
 #include "factor.h"
+#include "extra.h"
--- /dev/null
+++ b/tensorflow/extra.h
@@ -0,0 +1 @@
+// Added.
--- a/BUILD
+++ b/BUILD
@@ -1 +1,2 @@
 exports_files(["hook.sh"])
+# Patched.
"""


@dataclass
class Stage:
    arguments: list
    product: str  # A glob, under the scratch folder, of what must come out the same.
    within: str = ""  # Only kill under code whose path holds this.


def stage_named(name, inputs, url, scratch):
    tree = make_tree(inputs / "tree", inputs / "served", url)
    if name == "fetch":
        (tree / "bulk").write_bytes(random.Random(0).randbytes(3_000_000))
        shutil.make_archive(inputs / "served" / "v2.14.1", "gztar", inputs, "tree")
        return Stage(
            ["fetch", "--tag", "v2.14.1", "--source-mirror", url + "/{tag}.tar.gz"], "home/sources/[!.]*"
        )
    if name in ("patch", "configure"):
        (inputs / "patches").mkdir()
        (inputs / "patches" / "three-files.patch").write_text(PATCH)
        arguments = ["configure", *configure_flags(tree), "--patch-dir", inputs / "patches"]
        return Stage(arguments, "home/work/[!.]*/tensorflow", "patching/" if name == "patch" else "")
    if name == "build":
        return Stage(
            ["configure", *configure_flags(tree), "--out", scratch / "out", "build"], "out", "pipeline/build"
        )
    if name == "repack":
        files = recent_linux_files(cuda_version="12.9") | {
            "tensorflow/bulk": random.Random(0).randbytes(3_000_000)
        }
        wheel = write_wheel(inputs, files)
        return Stage(["build-info", "--wheel", wheel, "--out", scratch / "out"], "out")
    record_test(wheel := built_wheel(inputs))
    return Stage(["publish", "--wheel", wheel, "--to", scratch / "index"], "index")


class Bench:
    def __init__(self, name, folder, url):
        self.scratch, self.census = folder / "scratch", folder / "census.json"
        self.stage = stage_named(name, folder, url, self.scratch)
        self.variables = {"TFREFIT_HOME": str(self.scratch / "home")}
        assert self.run_under_killer({"census": str(self.census)}).returncode == 0
        self.sites, self.expected = json.loads(self.census.read_text()), self.product()
        assert self.sites and self.expected

    def run_under_killer(self, orders):
        remove_tree(self.scratch)
        orders = json.dumps(orders | {"within": self.stage.within})
        command = [sys.executable, KILLER, orders, *self.stage.arguments]
        return subprocess.run(command, env=os.environ | self.variables, capture_output=True, text=True)

    def product(self):
        files = (file for root in self.scratch.glob(self.stage.product) for file in root.rglob("*"))
        whole = (file for file in files if file.is_file() and file.suffix not in (".unfinished", ".lock"))
        return {str(file.relative_to(self.scratch)): sha256_of(file) for file in whole}


@pytest.fixture(scope="module")
def bench(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    with serving(folder / "served") as url, pytest.MonkeyPatch.context() as patch:
        patch.setenv("TFREFIT_HOME", str(folder / "making"))
        yield Bench(request.param, folder, url)
    remove_tree(folder)


def points():
    for name, count in POINTS.items():
        for seed in range(count):
            yield pytest.param(name, seed, marks=[] if seed < QUICK[name] else [pytest.mark.slow])


@pytest.mark.parametrize(("bench", "seed"), list(points()), indirect=["bench"], scope="module")
def test_the_next_run_gives_the_same_result(bench, seed):
    chance = random.Random(seed)
    site = chance.choice(sorted(bench.sites))
    delay = chance.choice([0, chance.uniform(0, 0.003)])
    if "build" in bench.stage.arguments and seed % 2:
        [site] = [
            site for site in bench.sites if site.startswith("build/bazel.py") and site.endswith("Popen")
        ]
        delay = chance.uniform(0, 6)
    orders = {"site": site, "occurrence": chance.randint(1, bench.sites[site])}
    orders["signal"] = chance.choice([signal.SIGKILL, signal.SIGINT])
    killed = bench.run_under_killer(orders | {"delay": delay})
    if killed.returncode not in (-signal.SIGKILL, 130):  # It outran the timer.
        killed = bench.run_under_killer(orders | {"delay": 0})
    assert killed.returncode in (-signal.SIGKILL, 130), killed.stderr
    assert "Traceback" not in killed.stderr

    for name, sha256 in bench.product().items():
        assert Path(name).suffix != ".whl" or bench.expected[name] == sha256, f"{name} is half-written"
    tf_refit(*bench.stage.arguments, env=bench.variables, code=0)
    assert bench.product() == bench.expected, orders
