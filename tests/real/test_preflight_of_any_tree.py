"""Pre-flight's four steps, `status` and `shell`, on a miniature of a release that no table knows."""

import json
import re
import subprocess

import pytest

from sandbox import parts
from support.cli import TF_REFIT, tf_refit
from support.downloads import sha256, tar_bytes, write_tree
from support.miniature import add_extension, configure_flags, make_tree, serving, toolchain_flags

LIBRARY = 'cc_library(name = "code", srcs = ["code.cc"], visibility = ["//visibility:public"])'
DEPENDENCIES = {
    name: tar_bytes(
        {"BUILD": LIBRARY, "code.cc": f"#ifdef BROKEN\n{broken}\n#endif\nint {name}() {{ return 1; }}\n"},
        top=f"{name}/",
    )
    for name, broken in {
        "first": "int most = std::numeric_limits<int>::max();",
        "second": "#include <cudnn9.h>",
    }.items()
}
# As the newest trees compile their protos. Bazel lists such a step under the target that the aspect visits.
ASPECT = """
def _visit(target, context):
    out = context.actions.declare_file("visited")
    context.actions.run_shell(outputs = [out], command = ": > " + out.path, use_default_shell_env = True)
    return [OutputGroupInfo(visited = [out])]

def _visitor(context):
    return [DefaultInfo(files = context.attr.of[OutputGroupInfo].visited)]

_aspect = aspect(implementation = _visit)
visitor = rule(implementation = _visitor, attrs = {"of": attr.label(aspects = [_aspect])})
"""


@pytest.fixture
def url(tmp_path):
    with serving(tmp_path / "served") as address:
        yield address


def tree_with_code(tmp_path, url, version):
    tree = add_extension(make_tree(tmp_path / "tree", tmp_path / "served", url, version))
    with (tree / "WORKSPACE").open("a") as workspace:
        workspace.write(
            'load("//:configuration.bzl", "cuda_header")\ncuda_header(name = "local_config_cuda")\n'
        )
        for name, archive in DEPENDENCIES.items():
            pin = f'urls = ["{url}/{name}.tar.gz"], sha256 = "{sha256(archive)}", strip_prefix = "{name}"'
            workspace.write(f'http_archive(name = "{name}", {pin})\n')
    change(
        tree / "tensorflow/python/BUILD", '[":answer", ', '[":answer", "@first//:code", "@second//:code", '
    )
    change(tree / "tensorflow/BUILD", "srcs = [", 'srcs = ["@local_config_cuda//:cuda/cuda/cuda_config.h", ')
    change(tree / "tensorflow/BUILD", "srcs = [", 'srcs = ["//visitor", ')
    visitor = 'visitor(name = "visitor", of = "@first//:code", visibility = ["//visibility:public"])'
    return write_tree(
        tree, {"visitor/a.bzl": ASPECT, "visitor/BUILD": f'load(":a.bzl", "visitor")\n{visitor}'}
    )


def change(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new, 1))


def failures(*flags):
    report = json.loads(
        tf_refit("configure", *flags, "preflight", "--json", code=1).stdout.partition("\n")[2]
    )
    assert report["checks"][-1]["name"] == "estimate" and report["checks"][-1]["status"] == "not run"
    return {check["name"]: check["detail"] for check in report["checks"] if check["status"] == "failed"}


def state():
    [build] = json.loads(tf_refit("status", "--json", code=0).stdout)["builds"]
    return build


@pytest.mark.parametrize(
    ("version", "sets"),
    [pytest.param("1.15.99", "--action_env", marks=pytest.mark.slow), ("2.99.0", "--repo_env")],
)
def test_each_step_fails_and_then_passes(tmp_path, url, home, version, sets):
    tree = tree_with_code(tmp_path, url, version)
    flags = [*configure_flags(tree, version), "--cpu-flags", "none", "--force", "--no-patches"]
    flags += ["--build-package", "numpy>=1.23", "--build-package", "patchelf"]

    [missing] = failures(*flags).values()
    assert all(f"{name} (sha256 {sha256(archive)})" in missing for name, archive in DEPENDENCIES.items())
    for name, archive in DEPENDENCIES.items():
        (tmp_path / "served" / f"{name}.tar.gz").write_bytes(archive)

    assert "there is no TensorRT" in failures(*flags, f"--bazel-option={sets}=TF_NEED_TENSORRT=1")["analysis"]
    assert (state()["state"], state()["cause"].partition(":")[0]) == ("failed", "analysis")

    setup = tree / "tensorflow/tools/pip_package/setup.py"
    change(setup, '"six"', '"numpy<0.1"')
    others = [f"--bazel-option={sets}={kind}_CUDA_COMPUTE_CAPABILITIES=sm_61" for kind in ("TF", "HERMETIC")]
    found = failures(*flags, *others)
    assert found.keys() == {"generated configuration", "wheel's requirements"}
    assert "compute capabilities 6.1, and the plan has 7.5" in found["generated configuration"]
    assert "numpy" in found["wheel's requirements"]
    change(setup, '"numpy<0.1"', '"six"')

    found = failures(*flags, "--bazel-option=--copt=-DBROKEN")
    first, second = sorted(found.values(), key=lambda detail: "cudnn9.h" in detail)
    assert "numeric_limits" in first and "cudnn9.h" in second

    said = tf_refit("configure", *flags, "preflight", code=0).stdout
    assert re.search(
        r"generated configuration +passed .*CUDA 12.2.*cuDNN 8.*capabilities 7.5, Python 3.11", said
    )
    assert re.search(r"riskiest steps +passed .*2 third-party C\+\+.* the link of", said)
    # Only a header that it generates needs the tool, and Bazel 7 hides a compile's headers.
    assert any("/tool.cc" in steps.read_text() for steps in home.glob("results/steps/*"))
    assert re.search(r"estimate +passed .* of compiling, and about .* of disk", said)
    assert (state()["state"], state()["command"]) == ("planned", ["tf-refit", "build", "test"])
    built = {path: path.stat().st_mtime_ns for path in home.glob("bazel/*/execroot/*/bazel-out/**/code*.o")}

    finished = tf_refit("build", code=0)
    assert "riskiest 1" not in finished.stderr and finished.stderr.count("Running Bazel") == 1
    assert re.search(r"Took .*pre-flight's riskiest steps .*compiling .*packing", finished.stderr)
    assert built and built == {path: path.stat().st_mtime_ns for path in built}
    assert (state()["state"], state()["wheel"]) == ("finished", finished.stdout.strip())
    assert not [log for log in home.glob("logs/*.log") if "SUBCOMMAND" in log.read_text()]

    typed = 'python -c "import numpy" && bazel build --subcommands //tensorflow:library && pwd'
    shell = subprocess.run([TF_REFIT, "shell"], input=typed, capture_output=True, text=True)
    assert shell.returncode == 0 and "SUBCOMMAND" not in shell.stderr, shell.stderr
    assert shell.stdout.startswith(str(home / "work")) and "Build completed successfully" in shell.stderr
    cleaned = json.loads(tf_refit("clean", "--all", "--free", "wheels,state", "--json", code=0).stdout)
    assert [path for area in cleaned["areas"] for path in area["kept"]] == []


@pytest.mark.slow
def test_without_a_network_the_real_trees_missing_dependencies_are_listed():
    flags = ["--source", parts.source_tree(), "--bazel", parts.bazel(), *toolchain_flags()]
    tf_refit("configure", *flags, "--rules", parts.rules(), code=0)

    def missing():
        offline = subprocess.run(["unshare", "-rn", TF_REFIT, "preflight", "--json"], capture_output=True)
        [failed] = [check for check in json.loads(offline.stdout)["checks"] if check["status"] == "failed"]
        assert (failed["name"], offline.returncode) == ("dependencies", 1)
        assert all(name in failed["detail"] for name in ("eigen_archive", "llvm-raw", "bazel_skylib"))
        return failed["detail"]

    assert "install Python packages" in missing()
    subprocess.run([TF_REFIT, "shell"], input=b"", check=True)  # Installs them.
    assert "bazel_skylib (sha256" in missing()
