import pytest
from packaging.version import Version

from tfrefit.build.flags import flags_for
from tfrefit.build.placeholders import placeholder_files
from tfrefit.build.run import default_jobs
from tfrefit.core.files import GIB, write_file
from tfrefit.source.model import Bazel


@pytest.mark.parametrize(
    ("cpus", "memory", "jobs"), [(64, 16 * GIB, 7), (4, 256 * GIB, 4), (8, 1 * GIB, 1), (8, None, 8)]
)
def test_jobs_fit_both_the_cores_and_the_memory(cpus, memory, jobs):
    assert default_jobs(cpus, memory) == jobs


def test_a_flag_is_spelt_for_its_bazel_or_left_out():
    def disk_cache(version):
        return flags_for(Bazel("bazel", Version(version)), "disk_cache", path="/{a}")

    assert (disk_cache("6.5.0"), disk_cache("0.5.4")) == (["--disk_cache=/{a}"], [])
    assert "--remote_download_outputs=all" in disk_cache("7.4.1")


def test_placeholders_follow_loads_through_the_tree_and_stop_at_real_repositories(tmp_path):
    write_file(tmp_path / "a/BUILD", 'load(":rules.bzl", "x")\nload("@real//:defs.bzl", "y")\n')
    write_file(
        tmp_path / "a/rules.bzl", 'load("@org_tensorflow//b:more.bzl", "z")\nload(":rules.bzl", "x")\n'
    )
    write_file(
        tmp_path / "b/more.bzl", 'load(\n  "@grpc//bazel:cc.bzl",  # (why)\n  "one",\n  _two = "two",\n)\n'
    )
    write_file(tmp_path / "c/BUILD", 'load("@unused//:defs.bzl", "never")\n')
    [(path, text)] = placeholder_files(tmp_path, ["a/BUILD"], ["real"]).items()
    assert path == "grpc/bazel/cc.bzl"
    assert [line for line in text.splitlines() if line.startswith("def")] == [
        "def one(*args, **kwargs):",
        "def two(*args, **kwargs):",
    ]
