"""Which tools the planner asks for. tests/real/test_tools.py fetches some."""

from dataclasses import replace

import pytest

from support import machines
from support.machines import linux, windows
from support.plans import plan, rc, refusal
from tfrefit.build.manifest import _where_libraries_are
from tfrefit.core.request import Request
from tfrefit.machine.tools import title_of
from tfrefit.plan.choice import pinned
from tfrefit.plan.decide import decide

PIP = "/home/me/env/lib/python3.11/site-packages/nvidia"


def fetching(snapshot, tag="v2.14.1", **choices):
    return plan(snapshot, tag, fetch_tools=True, **choices)


def titles(recipe):
    return [title_of(tool) for tool in recipe.tools]


def with_libstdcxx(snapshot, version):
    snapshot["files"][path := "/usr/lib/libstdc++.so.6"] = f"GLIBCXX_{version}\n"
    return snapshot | {"ld_cache": {"libstdc++.so.6": path}}


def test_what_is_installed_and_fits_is_used():
    recipe = fetching(linux())
    assert (recipe.tools, recipe.runs_with) == ((), None)


def test_another_installed_toolkit_comes_before_a_fetched_compiler():
    machine = linux(cuda="11.8", cudnn="8.7.0", compilers=["gcc 12.3.0"])
    machines.add_cudnn(machine, "8.9.7", machines.add_cuda(machine, "12.2"))
    recipe = fetching(machine)
    assert (str(recipe.cuda.version), recipe.tools) == ("12.2", ())


@pytest.mark.parametrize("compilers", [["gcc 13.2.0"], []])
def test_a_toolkit_gets_a_compiler_that_it_takes(compilers):
    recipe = fetching(linux(cuda="11.8", cudnn="8.7.0", compilers=compilers))
    assert titles(recipe) == ["gcc 11 for glibc 2.28"] and recipe.runs_with is None
    assert recipe.bazel_env["CC"] == recipe.compiler.path and "conda-linux-gnu/bin" in recipe.path_dirs[0]


@pytest.mark.parametrize(("system", "is_static"), [("3.4.30", False), ("3.4.28", True)])
def test_the_cxx_library_is_linked_in_only_where_the_systems_is_too_old(system, is_static):
    recipe = fetching(with_libstdcxx(linux(compilers=[]), system))
    assert recipe.tools[0].static_cxx is is_static is ("libstdc++.a" in rc(recipe))


@pytest.mark.parametrize(("asked", "sysroot"), [("2.17", "2.17"), ("2.27", "2.17"), ("2.31", "2.28")])
def test_an_older_glibc_takes_a_fetched_compiler_and_shows_in_the_name(asked, sysroot):
    recipe = fetching(with_libstdcxx(linux(), "3.4.33"), glibc=asked)
    [tool] = recipe.tools
    assert (tool.glibc, tool.static_cxx, str(recipe.glibc)) == (sysroot, True, sysroot)
    assert recipe.local_version.endswith(f"glibc{sysroot.replace('.', '')}")


@pytest.mark.parametrize("choices", [{"glibc": "2.12", "fetch_tools": True}, {"glibc": "2.17"}])
def test_an_older_glibc_is_never_silently_ignored(choices):
    assert "needs a fetched compiler" in str(refusal(linux(), "v2.14.1", **choices))


@pytest.mark.parametrize(
    ("driver", "cuda"), [("535.104.05", "12.2"), ("550.54.14", "12.3"), ("525.60.13", "12.1")]
)
def test_with_only_a_driver_cuda_is_the_newest_known_one_that_it_takes(driver, cuda):
    recipe = fetching(linux(cuda=None, cudnn=None, driver=driver), "v2.15.1")
    assert titles(recipe) == [f"CUDA {cuda}", "cuDNN 8.9"]
    where = _where_libraries_are(recipe)
    assert where["preloads"] == () and {"cudart", "cudnn", "libdevice"} <= set(where["from_pip"])


def test_with_only_a_driver_cuda_has_code_for_the_gpu():
    old, new = (fetching(linux(cuda=None, cudnn=None, gpus=[gpu]), "v2.21.0") for gpu in ("6.1", "12.0"))
    assert old.cuda.version.major == 12 and new.cuda.version.release >= (12, 8)
    assert [str(each.capabilities[0]) for each in (old, new)] == ["6.1", "12.0"]


def test_a_driver_that_no_fetched_cuda_runs_on_is_refused():
    snapshot = linux(cuda=None, cudnn=None, driver="470.82.01")
    assert "No CUDA was found" in str(refusal(snapshot, "v2.14.1", fetch_tools=True))


def test_an_installed_cuda_that_does_not_fit_is_not_replaced_unless_another_is_named():
    snapshot = linux(cudnn="9.3.0")
    assert "cuDNN 9.3" in str(refusal(snapshot, "v2.14.1", fetch_tools=True))
    assert titles(fetching(snapshot, cuda="12.4")) == ["CUDA 12.4", "cuDNN 8.9"]
    assert titles(fetching(snapshot, cudnn="8")) == ["cuDNN 8.9"]


def test_libraries_without_nvcc_get_one_of_their_version_and_stay_the_wheels():
    snapshot = machines.remove(linux(), "/bin/", "include/cu", "nvvm", "stubs")
    recipe = fetching(snapshot)
    assert titles(recipe) == ["nvcc and the headers of CUDA 12.2", "cuDNN 8.9"]
    assert recipe.cuda.libraries["cublas"] == recipe.runs_with["cublas"] and "cuda/bin" in recipe.merges
    assert _where_libraries_are(recipe)["from_pip"] == ("libdevice",)


def test_a_small_part_is_added_to_a_whole_toolkit():
    snapshot = machines.remove(linux(looked_for=["nvtx3/nvToolsExt.h"]), "nvtx3")
    [tool] = (recipe := fetching(snapshot)).tools
    assert tool.parts == ("nvtx3/nvToolsExt.h",) and recipe.cuda.root == "/usr/local/cuda-12.2"
    assert any("cuda-parts" in pattern for pattern in recipe.merges["cuda/include"])


def test_a_python_is_fetched_only_if_it_is_named_and_absent():
    assert titles(fetching(linux(), python="3.10")) == ["Python 3.10"]
    assert fetching(linux(), python="3.11").tools == ()
    assert "not 3.13" in str(refusal(linux(python="3.13.1"), "v2.14.1", fetch_tools=True))


def test_a_pinned_request_gives_the_same_recipe():
    snapshot = linux(cuda=None, cudnn=None, compilers=[])
    recipe = fetching(snapshot, python="3.10")
    again = pinned(Request(), recipe, machines.as_machine(snapshot))
    assert fetching(snapshot, cuda=again.cuda, cudnn=again.cudnn, python=again.python).tools == recipe.tools


def test_a_fetched_compiler_is_never_left_to_look_for_the_systems_headers():
    snapshot = linux(cuda="11.8", cudnn="8.7.0", compilers=["gcc 13.2.0"])
    assert "rejects gcc 13" in str(refusal(snapshot, "v2.14.1", fetch_tools=True, system_libs=("zlib",)))
    assert [tool.name for tool in fetching(snapshot, "v2.13.1").tools][1:] == ["python"]


def test_windows_keeps_to_what_is_installed():
    assert "No CUDA was found" in str(refusal(windows(cuda=None, cudnn=None), "v2.10.1", fetch_tools=True))


def test_a_cuda_that_the_channel_lacks_gives_way_to_the_next():
    machine = machines.as_machine(linux(cuda=None, cudnn=None))
    first = decide(machine, Request("v2.14.1"))
    second = decide(replace(machine, unavailable=first.tools[:1]), Request("v2.14.1"))
    assert [str(each.cuda.version) for each in (first, second)] == ["12.3", "12.2"]


@pytest.mark.parametrize(
    ("tag", "facts", "cause"),
    [
        ("v2.14.1", {"python": "3.12.3"}, "not 3.12"),
        ("v2.14.1", {"gpus": []}, "No GPU was found"),
        ("v2.20.0", {"gpus": ["3.0"]}, "compute capability 3.0"),
    ],
)
def test_a_refusal_blames_no_version_that_would_only_have_been_fetched(tag, facts, cause):
    machine = linux(cuda=None, cudnn=None, driver="580.95.05", **facts)
    refused = str(refusal(machine, tag, fetch_tools=True))
    assert cause in refused and "CUDA 13" not in refused and "against cuDNN" not in refused
