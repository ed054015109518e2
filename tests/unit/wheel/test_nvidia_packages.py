"""The `and-cuda` extra of a wheel of ours."""

import zipfile

import pytest
from packaging.requirements import Requirement
from packaging.version import Version

from support.indexes import manifest_json
from support.wheels import BUILD_INFO, variables, write_wheel
from tfrefit.core.documents import parse_document
from tfrefit.wheel.correction import rewrite_wheel
from tfrefit.wheel.inspection import inspect_wheel
from tfrefit.wheel.manifest import Manifest
from tfrefit.wheel.record import record_problems

# Older setuptools writes the first form, and newer the second.
UPSTREAM = """\
Requires-Dist: numpy>=1.23
Provides-Extra: and-cuda
Requires-Dist: nvidia-cublas-cu11 (==11.11.3.6) ; extra == 'and-cuda'
Requires-Dist: tensorrt==8.5.3.1; extra == "and-cuda"
Provides-Extra: gcs-filesystem
Requires-Dist: tensorflow-io-gcs-filesystem; extra == "gcs-filesystem"
"""


def repacked(tmp_path, cuda, release="2.14.1", headers=UPSTREAM, **fields):
    packed = write_wheel(tmp_path, {BUILD_INFO: variables(is_cuda_build=True)}, version=release)
    with zipfile.ZipFile(packed, "a") as archive:
        name = f"tensorflow-{release}.dist-info/METADATA"
        text = archive.read(name).replace(b"\n\n", f"\n{headers}\n".encode(), 1)
        archive.filelist.remove(archive.NameToInfo.pop(name))
        archive.writestr(name, text)
    manifest = parse_document(manifest_json(cuda, **fields).decode(), Manifest, "", "")
    return rewrite_wheel(packed, tmp_path / "out", manifest=manifest, local_version="ours")


def requirements(wheel):
    return {each.name: each.specifier for each in map(Requirement, inspect_wheel(wheel).requires)}


def test_the_extra_is_the_builds_and_the_rest_stays(tmp_path):
    (real := tmp_path / "libcusparse.so.12.1.2.141").touch()
    (link := tmp_path / "libcusparse.so.12").symlink_to(real)
    wheel = repacked(tmp_path, "12.2", cudnn=Version("8.9.7"), preloads=(str(link),))
    assert requirements(wheel) == {
        "numpy": ">=1.23",
        "nvidia-cublas-cu12": ">=12,<13",
        "nvidia-cuda-cupti-cu12": ">=12.2,<13",
        "nvidia-cuda-nvcc-cu12": ">=12.2,<13",
        "nvidia-cuda-nvrtc-cu12": ">=12.2,<13",
        "nvidia-cuda-runtime-cu12": ">=12.2,<13",
        "nvidia-cudnn-cu12": ">=8.9,<9",
        "nvidia-cufft-cu12": ">=11,<12",
        "nvidia-curand-cu12": ">=10,<11",
        "nvidia-cusolver-cu12": ">=11,<12",
        "nvidia-cusparse-cu12": ">=12.1,<13",
        "nvidia-nvjitlink-cu12": ">=12.2,<13",
        "tensorflow-io-gcs-filesystem": "",
    }
    inspection = inspect_wheel(wheel)
    assert all(each.endswith('extra == "and-cuda"') for each in inspection.requires if "nvidia" in each)
    assert inspection.needs.version.local == "ours" and record_problems(wheel) == []


def test_cuda_13_drops_the_suffix_from_the_toolkits_packages_alone(tmp_path):
    wanted = requirements(repacked(tmp_path, "13.0", "2.20.0", cudnn=Version("9.12")))
    assert {name for name in wanted if "-cu1" in name} == {"nvidia-cudnn-cu13", "nvidia-nccl-cu13"}
    assert (wanted["nvidia-cuda-runtime"], wanted["nvidia-cufft"]) == (">=13.0,<14", ">=12,<13")


@pytest.mark.parametrize(
    ("release", "fields", "expected"),
    [
        ("2.14.1", {}, None),
        ("2.14.1", {"nccl": Version("2.19.3")}, ">=2.19,<3"),
        ("2.20.0", {"without": ("nccl",)}, None),
    ],
)
def test_nccl_is_asked_for_only_if_the_wheel_loads_it(tmp_path, release, fields, expected):
    assert requirements(repacked(tmp_path, "12.2", release, **fields)).get("nvidia-nccl-cu12") == expected


def test_a_release_without_the_extra_gets_none(tmp_path):
    assert list(requirements(repacked(tmp_path, "11.2", "2.10.1", "Requires-Dist: numpy\n"))) == ["numpy"]
