import json
import os
import shutil
import zipfile

import pytest
from packaging.version import Version

from support.cli import tf_refit
from support.indexes import manifest_json
from support.wheels import (
    BUILD_INFO,
    CUDA_CONFIG,
    cuda_config,
    dictionary,
    elf,
    fat_binary,
    old_windows_wheel,
    pe,
    recent_linux_files,
    variables,
    write_wheel,
)
from tfrefit.core.errors import RefitError
from tfrefit.core.versions import join_capabilities
from tfrefit.wheel import binaries
from tfrefit.wheel.inspection import inspect_wheel

ENTRY = "python/_pywrap_tensorflow_internal.so"


def verdicts(inspection):
    return {claim.key: claim.verdict.value for claim in inspection.claims}


def files_of(needs, at_import):
    return [library.file for library in needs.libraries if library.at_import is at_import]


def install(wheel, site):
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(site)
    return site


def test_libraries_loaded_on_demand_come_from_the_header(tmp_path):
    inspection = inspect_wheel(write_wheel(tmp_path, recent_linux_files()))
    needs = inspection.needs
    assert (str(needs.cuda), str(needs.cudnn), needs.pythons) == ("11.8", "8", (Version("3.11"),))
    assert (join_capabilities(needs.sass), join_capabilities(needs.ptx)) == ("6.1,8.6", "8.6")
    assert (str(needs.glibc), str(needs.glibcxx)) == ("2.17", "3.4.19")
    assert needs.run_paths == ("nvidia/cublas/lib", "/opt/cuda/lib64")
    assert files_of(needs, True) == []
    assert " ".join(files_of(needs, False)) == (
        "libcuda.so.1 libcudart.so.11.0 libcublas.so.11 libcublasLt.so.11 libcufft.so.10 "
        "libcusolver.so.11 libcusparse.so.11 libcudnn.so.8"
    )
    assert inspection.contradictions == needs.cpu_flags == ()
    assert [key for key, verdict in verdicts(inspection).items() if verdict != "agrees"] == ["cpu_compiler"]


def test_imports_come_breadth_first_and_plug_ins_do_not_count(tmp_path):
    files = {
        BUILD_INFO: variables(is_cuda_build=True),
        ENTRY: elf(["libframework.so", "libcublas.so.10.0", "libc.so.6"], fatbin=fat_binary([70])),
        "libframework.so": elf(["libcuda.so.1", "libcudnn.so.7", "libcublas.so.10.0"]),
        "contrib/_trt.so": elf(["libnvinfer.so.5"], fatbin=fat_binary([30])),
    }
    needs = inspect_wheel(write_wheel(tmp_path, files, version="1.13.1")).needs
    assert files_of(needs, True) == ["libcublas.so.10.0", "libcuda.so.1", "libcudnn.so.7"]
    assert (str(needs.cuda), join_capabilities(needs.sass)) == ("10.0", "7.0")


def test_on_windows_an_edit_adds_a_need_and_removes_none(tmp_path):
    needs = inspect_wheel(old_windows_wheel(tmp_path, cudnn_dll_name="cudnn64_6.dll")).needs
    assert " ".join(files_of(needs, True)) == (
        "msvcp140.dll nvcuda.dll cudart64_90.dll cudnn64_6.dll cublas64_90.dll cudnn64_7.dll"
    )
    assert needs.contradictions == (
        "build_info says cudnn_dll_name = 'cudnn64_6.dll', but _pywrap_tensorflow_internal.pyd imports "
        "cudnn64_7.dll",
    )


@pytest.mark.parametrize(
    ("key", "value", "verdict"),
    [
        ("cuda_version_number", "9.0.176", "agrees"),
        ("cuda_version_number", 9.0, "agrees"),
        ("cuda_version_number", "9", "incomplete"),
        ("cuda_version_number", "", "incomplete"),
        ("cuda_version_number", "9.1", "contradicted"),
        ("cuda_version_number", "nine", "contradicted"),
        ("cudnn_version_number", "7.6", "unverified"),
        ("cudnn_version_number", 6, "contradicted"),
        ("cudnn_dll_name", "CUDNN64_7.DLL", "agrees"),
        ("cudnn_dll_name", "cudnn64_7.6.dll", "contradicted"),
        ("cudart_dll_name", "cudart64_80.dll", "contradicted"),
        ("nvcuda_dll_name", "kernel32.dll", "contradicted"),
        ("msvcp_dll_name", "msvcp120.dll", "contradicted"),
        ("is_cuda_build", False, "contradicted"),
        ("is_rocm_build", True, "contradicted"),
        ("cuda_compute_capabilities", "3.5,5.2", "agrees"),
        ("cuda_compute_capabilities", ["sm_35"], "incomplete"),
        ("cuda_compute_capabilities", ["compute_35", "sm_52"], "contradicted"),
        ("cuda_compute_capabilities", ["sm_35", "sm_52", "sm_86"], "contradicted"),
        ("built_by", "me", "unverified"),
    ],
)
def test_each_claim_is_held_against_the_binaries(tmp_path, key, value, verdict):
    inspection = inspect_wheel(old_windows_wheel(tmp_path, **{key: value}))
    assert verdicts(inspection)[key] == verdict
    assert len(inspection.contradictions) == (verdict == "contradicted")


@pytest.mark.parametrize(("claimed", "verdict"), [("12.2", "unverified"), ("11.8", "contradicted")])
def test_an_import_that_many_releases_share_shows_only_the_major(tmp_path, claimed, verdict):
    files = {
        BUILD_INFO: dictionary(cuda_version=claimed, cudnn_version="8"),
        "lib.so": elf(["libcudart.so.12"]),
    }
    inspection = inspect_wheel(write_wheel(tmp_path, files, name="other", package="other"))
    assert verdicts(inspection) == {"cuda_version": verdict, "cudnn_version": "unverified"}
    assert (inspection.package, inspection.needs.cuda.major) == ("other", 12)
    assert [library.file for library in inspection.needs.libraries] == ["libcudart.so.12", "libcuda.so.1"]


def test_a_cpu_build_cannot_claim_cuda(tmp_path):
    claims = dictionary(is_cuda_build=True, cuda_version="12.2", cudnn_version="")
    files = {BUILD_INFO: claims, CUDA_CONFIG: cuda_config(CUDA=""), ENTRY: elf()}
    inspection = inspect_wheel(write_wheel(tmp_path, files))
    assert {claim.key: claim.correction for claim in inspection.claims} == {
        "is_cuda_build": False,
        "cuda_version": "",
        "cudnn_version": None,
    }
    assert (inspection.needs.cuda, inspection.needs.libraries) == (None, ())


def test_the_generators_own_slip_is_flagged_but_not_blamed_on_the_user(tmp_path):
    files = {
        BUILD_INFO: dictionary(cuda_version="64_112", cudart_dll_name="cudart64_112.dll"),
        CUDA_CONFIG: cuda_config(CUDA="64_112", CUDART="64_110"),
        "python/_pywrap_tensorflow_internal.pyd": pe(),
    }
    inspection = inspect_wheel(write_wheel(tmp_path, files, tag="cp310-cp310-win_amd64"))
    assert verdicts(inspection) == {"cuda_version": "agrees", "cudart_dll_name": "contradicted"}
    assert (len(inspection.contradictions), inspection.needs.contradictions) == (1, ())


@pytest.mark.parametrize(
    "edits", [{BUILD_INFO: dictionary(cpu_compiler="mine")}, {CUDA_CONFIG: cuda_config(CUDA="11.8")}]
)
def test_record_gives_away_an_edit_that_the_binaries_cannot(tmp_path, edits):
    wheel = write_wheel(tmp_path, recent_linux_files(), edits=edits)
    for path in (wheel, install(wheel, tmp_path / "site")):
        (contradiction,) = inspect_wheel(path).contradictions
        assert contradiction.endswith("differs from RECORD")


def test_condas_own_changes_are_no_edit(tmp_path):
    wheel = write_wheel(
        tmp_path, recent_linux_files(), edits={BUILD_INFO: dictionary(cpu_compiler="/env/cc")}
    )
    site = install(wheel, tmp_path / "site")
    (site / "tensorflow-2.14.1.dist-info" / "INSTALLER").write_text("conda\n")
    assert inspect_wheel(site).contradictions == ()


@pytest.mark.parametrize(
    ("claimed", "verdict"), [("8", "agrees"), ("8.10", "agrees"), ("8.1", "contradicted")]
)
def test_cudnns_own_header_gives_the_minor_version(tmp_path, claimed, verdict):
    header = {"include/cudnn/include/cudnn_version.h": "#define CUDNN_MAJOR 8\n#define CUDNN_MINOR 10\n"}
    inspection = inspect_wheel(write_wheel(tmp_path, recent_linux_files(cudnn_version=claimed) | header))
    assert (str(inspection.needs.cudnn), verdicts(inspection)["cudnn_version"]) == ("8.10", verdict)


def test_imports_outrank_the_header(tmp_path):
    files = recent_linux_files() | {ENTRY: elf(["libcudart.so.10.1", "libcudnn.so.7"])}
    inspection = inspect_wheel(write_wheel(tmp_path, files))
    assert (str(inspection.needs.cuda), str(inspection.needs.cudnn)) == ("10.1", "7")
    assert sum(text.startswith("cuda_config.h says") for text in inspection.contradictions) == 2


def test_code_in_build_info_is_reported_and_never_run(tmp_path):
    files = recent_linux_files()
    files[BUILD_INFO] += f"build_info['cudnn_version'] = '9'\nopen({str(tmp_path / 'ran')!r}, 'w')\n"
    contradictions = inspect_wheel(write_wheel(tmp_path, files)).contradictions
    assert "cudnn_version = '9'" in contradictions[0] and "line 5 is code" in contradictions[1]
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "text", ["", "a = (", "a = " + "[" * 5000, "a = " + "-" * 60_000 + "1", "#" * 70_000], ids=len
)
def test_a_build_info_that_is_empty_or_unreadable_is_an_error(tmp_path, text):
    with pytest.raises(RefitError, match=r"build_info\.py in .* is damaged"):
        inspect_wheel(write_wheel(tmp_path, {BUILD_INFO: text}))


def test_the_manifest_gives_what_no_binary_shows(tmp_path):
    wheel = write_wheel(tmp_path, recent_linux_files())
    with zipfile.ZipFile(wheel, "a") as archive:
        archive.writestr(
            "tensorflow-2.14.1.dist-info/tf-refit.json", manifest_json(cudnn="8.9.7", cpu_flags=["avx2"])
        )
    needs = inspect_wheel(wheel).needs
    assert (str(needs.cudnn), needs.cpu_flags) == ("8.9", ("avx2",))


@pytest.mark.parametrize("place", ["", "tensorflow", "tensorflow_core"])
def test_an_installed_package_reads_as_its_wheel(tmp_path, place):
    wheel = write_wheel(tmp_path, recent_linux_files(), package="tensorflow_core")
    site = install(wheel, tmp_path / "site")
    (site / "tensorflow").mkdir()
    (site / "tensorflow_core" / "dangling.so").symlink_to("nowhere")
    assert inspect_wheel(site / place) == inspect_wheel(wheel)
    assert inspect_wheel(wheel).package == "tensorflow"


def test_of_two_distributions_in_one_place_the_one_whose_files_are_there_counts(tmp_path):
    site = install(write_wheel(tmp_path, {BUILD_INFO: dictionary()}, version="2.15.0"), tmp_path / "site")
    install(write_wheel(tmp_path, recent_linux_files(), name="tensorflow_gpu"), site)
    (site / "tensorflow-2.15.0.dist-info" / "RECORD").touch()
    inspection = inspect_wheel(site / "tensorflow")
    assert (inspection.needs.name, inspection.contradictions) == ("tensorflow-gpu", ())


def test_a_package_without_metadata_takes_its_version_from_its_header(tmp_path):
    header = "#define TF_MAJOR_VERSION 2\n#define TF_MINOR_VERSION 13\n#define TF_PATCH_VERSION 1\n"
    files = recent_linux_files() | {"include/tensorflow/core/public/version.h": header}
    site = install(write_wheel(tmp_path, files), tmp_path / "site")
    shutil.rmtree(site / "tensorflow-2.14.1.dist-info")
    assert inspect_wheel(site / "tensorflow").needs.version == Version("2.13.1")


class TestCache:
    @pytest.fixture
    def wheel(self, tmp_path, monkeypatch):
        monkeypatch.setattr("tfrefit.core.stamps._COARSEST_CLOCK_NS", 0)
        return write_wheel(tmp_path, recent_linux_files(), compression=zipfile.ZIP_STORED)

    def test_a_copy_is_not_read_again_and_the_same_file_not_even_hashed(self, wheel, tmp_path, monkeypatch):
        first = inspect_wheel(wheel)
        monkeypatch.delattr(binaries, "_read_binary")
        assert inspect_wheel(shutil.copyfile(wheel, tmp_path / "copy.whl")) == first
        monkeypatch.delattr(binaries, "_content_hash")
        assert inspect_wheel(wheel) == first

    @pytest.mark.parametrize("damage", [lambda text: text[:50], lambda text: text.replace("6.1", "7.5")])
    def test_a_damaged_entry_counts_as_absent(self, wheel, home, damage):
        first = inspect_wheel(wheel)
        for entry in (entries := list(home.rglob("*.json"))):
            entry.write_text(damage(entry.read_text()))
        assert entries and inspect_wheel(wheel) == first

    def test_a_home_that_cannot_be_written_is_no_error(self, wheel, monkeypatch):
        monkeypatch.setenv("TFREFIT_HOME", str(wheel / "home"))
        assert inspect_wheel(wheel).needs.sass

    @staticmethod
    def change_in_place(path):
        before = path.stat()
        while path.stat().st_ctime_ns == before.st_ctime_ns:
            path.write_bytes(path.read_bytes().replace(fat_binary([61]), fat_binary([75])))
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))

    def test_a_change_that_keeps_size_time_and_zip_directory_is_noticed(self, wheel, tmp_path):
        site = install(wheel, tmp_path / "site")
        assert inspect_wheel(wheel) == inspect_wheel(site)
        self.change_in_place(site / "tensorflow" / "libtensorflow_cc.so.2")
        assert join_capabilities(inspect_wheel(site).needs.sass) == "7.5,8.6"
        self.change_in_place(wheel)
        with pytest.raises(RefitError, match="CRC"):
            inspect_wheel(wheel)


def test_the_command_prints_claims_beside_evidence_and_exits_by_them(tmp_path):
    shown = tf_refit("inspect", "--wheel", old_windows_wheel(tmp_path), code=0).stdout
    assert "cudnn_version_number 7 agrees _pywrap_tensorflow_internal.pyd imports cudnn64_7.dll" in " ".join(
        shown.split()
    )
    edited = old_windows_wheel(tmp_path, cudnn_version_number="6")
    report = json.loads(tf_refit("inspect", "--wheel", edited, "--json", code=1).stdout)
    assert (report["format"], report["cuda"], report["sass"]) == (1, "9.0", ["3.5", "5.2"])
    assert report["claims"][-1]["correction"] == "7"
    assert report["binaries"][0]["ptx"] == {"5.2": 1}


def test_the_command_refuses_what_is_no_tensorflow_wheel(tmp_path):
    broken = write_wheel(tmp_path, recent_linux_files() | {ENTRY: elf()[:100]})
    for arguments, message in [
        ([], "Add --wheel"),
        (["--wheel", tmp_path / "absent.whl"], "does not exist"),
        (["--wheel", tmp_path], "not a build of TensorFlow"),
        (["--wheel", broken], "_pywrap_tensorflow_internal.so in"),
    ]:
        assert message in tf_refit("inspect", *arguments, code=2).stderr
