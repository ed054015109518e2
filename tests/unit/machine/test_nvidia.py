import pytest
from packaging.version import Version

from tfrefit.core.versions import Capability
from tfrefit.machine import nvidia
from tfrefit.machine.model import Compiler


@pytest.mark.parametrize(
    ("name", "cuda", "os", "file"),
    [
        ("cublas", "10.0", "windows", "cublas64_100.dll"),
        ("cublas", "10.1.105", "windows", "cublas64_10.dll"),
        ("cudart", "10.1", "windows", "cudart64_101.dll"),
        ("cudart", "11.2", "windows", "cudart64_110.dll"),
        ("cudart", "11.8", "linux", "libcudart.so.11.0"),
        ("cusolver", "11.0", "linux", "libcusolver.so.10"),
        ("cusolver", "11.1", "linux", "libcusolver.so.11"),
        ("cufft", "12.2", "linux", "libcufft.so.11"),
        ("cusparse", "13.0", "linux", "libcusparse.so.12"),
    ],
)
def test_library_names_lead_back_to_their_release(name, cuda, os, file):
    assert nvidia.library_file(name, Version(cuda), os) == file
    assert nvidia.parse_library_file(file)[0] == name
    assert Version(cuda).release[:2] in [version.release for version in nvidia.cuda_versions_for(file)]


def test_other_libraries_belong_to_no_release():
    assert nvidia.parse_library_file("CUDNN64_7.DLL") == ("cudnn", "7")
    assert nvidia.parse_library_file("libcuda.so.1") is None
    assert nvidia.cuda_versions_for("cudnn64_7.dll") == nvidia.cuda_versions_for("cudart64_112.dll") == ()


def test_an_older_driver_serves_a_whole_major_from_11():
    assert nvidia.minimum_driver(Version("12.2"), "linux", minor_compatible=True) == Version("525.60.13")
    assert nvidia.minimum_driver(Version("12.2"), "linux", minor_compatible=False) == Version("535.54.03")
    assert nvidia.minimum_driver(Version("10.1"), "windows", minor_compatible=True) == Version("418.96")
    assert nvidia.minimum_driver(Version("19.0"), "linux", minor_compatible=True) is None


@pytest.mark.parametrize(
    ("cuda", "capability", "can"),
    [
        ("11.8.0", "3.7", True),
        ("12.0", "3.7", False),
        ("12.6", "12.0", False),
        ("12.9.1", "6.1", True),
        ("13.0", "7.0", False),
        ("12.2", "8.5", False),
        ("19.0", "15.0", True),
    ],
)
def test_targets(cuda, capability, can):
    assert nvidia.can_target(Version(cuda), Capability.parse(capability)) is can


@pytest.mark.parametrize(
    ("cuda", "kind", "version", "accepted"),
    [
        ("12.2", "gcc", "12.4.0", True),
        ("12.2", "gcc", "13.1", False),
        ("9.0", "clang", "3.9.1", True),
        ("10.1", "msvc", "19.0.24215", True),
        ("11.2", "msvc", "19.29.30148", True),
        ("11.2", "msvc", "19.30", False),
        ("11.8", "msvc", "19.0.24215", False),
        ("19.0", "gcc", "20", True),
    ],
)
def test_compilers(cuda, kind, version, accepted):
    assert nvidia.accepts_compiler(Version(cuda), Compiler("cc", kind, Version(version))) is accepted


NAMES = {
    "12.0": ["NVIDIA GeForce RTX 5090"],
    "3.5": ["GeForce GTX TITAN Black", "Tesla K40m"],
    "3.7": ["Tesla K80"],
    "5.0": ["GeForce 940MX", "GeForce GTX 960M", "GeForce GTX 750 Ti"],
    "5.2": ["GeForce GTX 960", "GeForce GTX TITAN X"],
    "6.0": ["Tesla P100-PCIE-16GB"],
    "6.1": ["TITAN X (Pascal)", "TITAN Xp", "gtx1080ti", "GeForce GTX 1060 6GB", "Quadro P1000"],
    "7.0": ["TITAN V", "Tesla V100-SXM2-32GB"],
    "7.5": ["TITAN RTX", "GeForce GTX 1660 SUPER", "Quadro RTX 4000"],
    "8.0": ["NVIDIA A100-PCIE-40GB"],
    "8.6": ["NVIDIA RTX A4000", "NVIDIA A40", "NVIDIA A10G", "NVIDIA GeForce RTX 3050 Ti Laptop GPU"],
    "8.9": ["NVIDIA RTX 4000 Ada Generation", "NVIDIA L40S"],
    "9.0": ["NVIDIA H100 80GB HBM3"],
    "None": ["GeForce GT 730", "GeForce GTX 860M", "Radeon"],
}


@pytest.mark.parametrize("capability", NAMES)
def test_capabilities_by_name(capability):
    assert {str(nvidia.capability_by_name(name)) for name in NAMES[capability]} == {capability}
