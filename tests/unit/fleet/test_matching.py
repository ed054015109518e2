from dataclasses import replace

import pytest
from packaging.version import Version

from support.indexes import built_wheel
from support.labs import AVX, plan_for
from support.machines import as_machine, as_snapshot, linux, windows
from tfrefit.fleet.fit import Target
from tfrefit.fleet.matching import NothingFits, best_match
from tfrefit.publish.catalogue import install_arguments
from tfrefit.wheel.manifest import manifest_inside


@pytest.fixture
def pick(tmp_path):
    def pick(snapshot, *wheels, only=None):
        paths = [
            built_wheel(tmp_path, **{"tag": "cp311-cp311-linux_x86_64", "compute": "8.6"} | w) for w in wheels
        ]
        manifests = [replace(manifest_inside(path), wheel=path.name) for path in paths]
        return best_match(
            Target("it", as_snapshot(snapshot), as_machine(snapshot)), manifests, only and Version(only)
        )

    return pick


@pytest.mark.parametrize(
    ("machine", "right", "wrong"),
    [
        ({}, {}, {"cuda": "12.4"}),
        ({"cuda": "12.4"}, {"cuda": "12.4"}, {}),
        ({"cudnn": "8.8.1"}, {}, {"cudnn": Version("8.9")}),
        ({}, {}, {"glibc": Version("2.39")}),
        ({}, {}, {"python": Version("3.10"), "tag": "cp310-cp310-linux_x86_64"}),
        ({}, {}, {"compute": "6.1"}),
        ({}, {}, {"compute": "8.0"}),
        ({"cpu_flags": AVX}, {}, {"cpu_flags": ("avx2",)}),
        ({}, {"cpu_flags": ("avx2",)}, {}),
        ({}, {}, {"release": "2.13.1"}),
        ({}, {"release": "2.13.1"}, {"name": "tfrefit_rehearsal", "rehearsal": True}),
    ],
)
def test_picks_by_toolchain_and_not_by_name(pick, machine, right, wrong):
    match = pick(
        linux(**machine), wrong | {"variant": "zz"}, right | {"variant": "mm"}, wrong | {"variant": "aa"}
    )
    assert match.requirement.endswith("+mm")


@pytest.mark.parametrize(
    "worse",
    [
        {"variant": "cu122.o0"},
        {"variant": "cu122.og"},
        {"variant": "cu122.o1", "release": "2.15.1", "cuda": "12.1"},
        {"variant": "cu122.noxla", "xla": False},
        {"variant": "cu122.x", "system_libs": ("icu",)},
        {"variant": "cu122.x", "without": ("gcp",)},
    ],
)
def test_the_whole_optimised_wheel_is_the_best(pick, worse):
    assert pick(linux(cudnn="8.8.1"), {}, worse).requirement == "tensorflow==2.14.1+cu122"


def test_an_unoptimised_wheel_is_the_last_resort_and_is_called_slow(pick):
    trial = {"variant": "cu122.o0"}
    assert pick(linux(), trial, {"variant": "cu122.noxla", "xla": False}).requirement.endswith("noxla")
    assert pick(linux(cuda="11.8"), trial | {"cuda": "11.8"}).manifest is None
    assert "is slow" in pick(linux(), trial).notes[0]


def test_a_machine_is_told_of_the_system_libraries_that_its_wheel_needs(pick):
    (note,) = pick(linux(), {"system_libs": ("icu", "zlib")}).notes
    assert "the system's icu, zlib" in note
    assert plan_for([linux()], system_libs=("icu", "zlib")).placements[0].notes == (note,)


def test_a_release_before_2_3_has_ptx_for_every_capability(pick):
    wheel = {"cuda": "10.1", "cudnn": Version("7.6"), "compute": "5.2,7.5"}
    machine = linux(cuda="10.1", cudnn="7.6.5", gpus=["6.1"])
    assert "a cold start takes minutes" in pick(machine, wheel | {"release": "2.2.0"}).notes[0]
    with pytest.raises(NothingFits, match="no portable code that the GPU can run"):
        pick(machine, wheel | {"release": "2.3.0"}, only="2.3.0")


def test_a_wheel_that_finds_its_cuda_by_itself_needs_no_path(pick):
    machine = linux(on_path=False)
    files = tuple(path for path in machine["files"] if "/lib64/libcu" in path)
    assert "off the search path" in pick(machine, {}).notes[0]
    assert pick(machine, {"preloads": files}).notes == ()


def test_a_rehearsal_is_called_one(pick):
    rehearsal = {"name": "tfrefit_rehearsal", "rehearsal": True, "tag": "py3-none-linux_x86_64"}
    match = pick(linux(python="3.10.4"), rehearsal)
    assert (match.requirement, match.notes) == (
        "tfrefit-rehearsal==2.14.1+cu122",
        ("This wheel is a rehearsal, not TensorFlow.",),
    )


def test_a_machine_that_the_official_wheel_fits_is_sent_to_it(pick):
    match = pick(linux(cuda="11.8"), {})
    assert (match.requirement, match.manifest) == ("tensorflow==2.14.1", None)


def test_a_machine_with_no_gpu_or_driver_gets_the_wheel_for_its_toolchain(pick):
    assert pick(linux(gpus=[], driver=None), {"cuda": "11.8"}, {}).requirement == "tensorflow==2.14.1+cu122"


def test_a_machine_that_no_wheel_of_the_lab_fits_gets_an_official_release_that_does(pick):
    assert pick(linux(gpus=["6.1"]), {}).requirement == "tensorflow==2.15.1"


def test_the_installed_release_is_kept_if_it_works_and_else_gives_way_to_the_labs(pick):
    def having(version):
        return linux(tensorflow={"name": "tensorflow", "version": version, "path": "/s/tensorflow"})

    assert pick(having("2.15.0"), {}).requirement == "tensorflow==2.15.0"
    assert pick(having("2.13.1"), {}).requirement == "tensorflow==2.14.1+cu122"
    assert pick(having("2.13.1"), {}, {"release": "2.13.1"}).requirement == "tensorflow==2.13.1+cu122"
    with pytest.raises(NothingFits):  # Its code would need porting.
        pick(having("1.15.5"), {})


@pytest.mark.parametrize("cuda", ["12.8", "13.0"])
def test_a_machine_with_only_a_driver_gets_the_labs_wheel_with_cuda_from_pip(pick, cuda):
    wheel = {
        "release": "2.21.0",
        "cuda": cuda,
        "cudnn": Version("9.10"),
        "compute": "12.0",
        "on_demand": True,
    }
    machine = linux(cuda=None, cudnn=None, gpus=["12.0"])
    match = pick(machine, wheel | {"requires": "nvidia-cudnn;extra=='and-cuda'"})
    assert match.requirement.startswith("tensorflow[and-cuda]==2.21.0+cu")
    assert "LD_LIBRARY_PATH" not in match.notes[0]
    with pytest.raises(NothingFits):
        pick(machine, wheel)


def test_a_machine_with_no_gpu_gets_the_official_wheel_unless_its_cpu_needs_the_labs(pick):
    bare = {"cuda": None, "cudnn": None, "gpus": [], "driver": None}
    assert pick(linux(**bare), {}).requirement == "tensorflow==2.14.1"
    assert pick(linux(**bare, cpu_flags=AVX[:2]), {}).requirement == "tensorflow==2.14.1+cu122"
    with pytest.raises(NothingFits, match="AVX") as caught:
        pick(linux(**bare, cpu_flags=AVX[:2]), {"cpu_flags": ("avx",)})
    assert "fleet" not in str(caught.value)


def test_the_labs_wheel_for_the_cpu_goes_only_to_machines_with_no_gpu(tmp_path):
    path = built_wheel(tmp_path, variant="cpu.avx2")
    manifests = [replace(manifest_inside(path), wheel=path.name, cuda=None, cudnn=None, capabilities=())]
    for machine, expected in [
        (linux(cuda=None, cudnn=None, gpus=[]), "2.14.1+cpu.avx2"),
        (linux(), "2.15.1"),
    ]:
        target = Target("it", as_snapshot(machine), as_machine(machine))
        assert best_match(target, manifests).requirement == f"tensorflow=={expected}"


def test_says_what_is_wrong_with_each_wheel(pick):
    with pytest.raises(
        NothingFits,
        match=r"(?s)cu124.*It is for CUDA 12\.4, and it has CUDA 12\.2.*cu122.*no machine.*official 2\.14\.1",
    ):
        pick(linux(gpus=["6.1"]), {"cuda": "12.4", "compute": "6.1"}, {}, only="2.14.1")
    with pytest.raises(NothingFits, match="Windows"):
        pick(windows(), {}, only="2.14.1")


@pytest.mark.parametrize(
    ("url", "trusted"), [("http://pypi.lab:8080/simple/", True), ("https://pypi.lab/simple/", False)]
)
def test_pip_is_told_to_trust_a_plain_http_index(url, trusted):
    assert ("pypi.lab:8080" in install_arguments("tensorflow==2.14.1+cu122", url)) is trusted
