import ast
import json
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging.version import Version

from support.cli import tf_refit
from support.wheels import (
    BUILD_INFO,
    CUDA_CONFIG,
    cuda_config,
    dictionary,
    elf,
    old_windows_wheel,
    recent_linux_files,
    variables,
    write_wheel,
)
from tfrefit.core.errors import RefitError
from tfrefit.core.versions import parse_capabilities
from tfrefit.wheel import repack
from tfrefit.wheel.archive import open_wheel
from tfrefit.wheel.assignments import parse_assignments
from tfrefit.wheel.build_info import parse_build_info, render_build_info
from tfrefit.wheel.correction import expected_values, rewrite_wheel
from tfrefit.wheel.inspection import inspect_wheel
from tfrefit.wheel.record import record_problems

FORMS = [
    variables(cpu_compiler="gcc"),
    dictionary(cpu_compiler="gcc"),
    "# Licence.\nfrom __future__ import division\nbuild_info = {'cpu_compiler': 'gcc'}\n",
    "# coding: utf-7\ncpu_compiler = 'gcc'\n",
]
HOSTILE = ["'\nimport os\n'", '"""', "\\", "+ACc-+AAo-import os+ADs-+ACc-", "\u2028", "\ud800", "\0"]


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def stored(wheel):
    with open_wheel(wheel) as archive:
        return {name: b"".join(archive.stored_bytes(name)) for name in archive.sizes}


@pytest.mark.parametrize("form", FORMS)
@given(value=st.lists(st.sampled_from(HOSTILE) | st.text(), max_size=4).map("".join))
def test_no_value_can_add_code(form, value):
    text = render_build_info(parse_build_info(form.encode()).updated({"cpu_compiler": value}))
    assert len(ast.parse(text).body) == len(ast.parse(form).body)
    namespace = {}
    exec(text, namespace)
    assert namespace.get("build_info", namespace)["cpu_compiler"] == value


@given(st.lists(st.sampled_from([*FORMS, *HOSTILE[:4], "a=[[1]]\n", "a=1e999\n", "build_info=5\n", "'é'\n"])))
def test_whatever_is_read_can_be_written_and_read_again(parts):
    source = "".join(parts).encode()
    try:
        ast.parse(source)
    except SyntaxError:
        return
    info = parse_build_info(source)
    again = parse_build_info(render_build_info(info))
    assert (again.values, again.code_lines) == (info.values, ())


def test_wrong_values_are_corrected_and_nothing_else_is_touched(tmp_path, out):
    wheel = old_windows_wheel(tmp_path, cudnn_dll_name="cudnn64_6.dll", cuda_version_number="", mine="kept")
    copy = rewrite_wheel(wheel, out)
    assert (
        inspect_wheel(copy).build_info == inspect_wheel(old_windows_wheel(out / "o", mine="kept")).build_info
    )
    assert record_problems(copy) == []
    assert {name for name, _ in stored(copy).items() - stored(wheel).items()} == {
        f"tensorflow/{BUILD_INFO}",
        "tensorflow_gpu-1.5.0.dist-info/RECORD",
    }


def test_a_given_value_is_written_beside_the_corrections(tmp_path, out):
    wheel = write_wheel(tmp_path, recent_linux_files(cudnn_version="7"))
    values = inspect_wheel(rewrite_wheel(wheel, out, values={"cpu_compiler": "cc"})).build_info
    assert (values["cpu_compiler"], values["cudnn_version"]) == ("cc", "8")


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (
            {"cudnn_version_number": "6"},
            r"internal\.pyd imports cudnn64_7\.dll.*\n.*configure --tag v1\.5\.0",
        ),
        ({"cudart_dll_name": "cudart64_80.dll"}, r"internal\.pyd imports cublas64_90\.dll"),
        ({"is_cuda_build": False}, "holds CUDA code"),
        ({"cudnn_version": "7"}, "Did you mean cudnn_version_number"),
        ({"a = 1\nimport os\nb": "1"}, "has no key"),
        ({"msvcp_dll_name": object()}, "cannot hold"),
    ],
)
def test_a_value_that_cannot_be_true_is_refused(tmp_path, out, values, message):
    with pytest.raises(RefitError, match=message):
        rewrite_wheel(old_windows_wheel(tmp_path), out, values=values)
    assert not out.exists()


def test_where_several_values_could_be_right_the_user_is_asked(tmp_path, out):
    wheel = write_wheel(
        tmp_path, {BUILD_INFO: dictionary(cuda_version="11.8"), "a.so": elf(["libcudart.so.12"])}
    )
    with pytest.raises(RefitError, match="--set cuda_version=VALUE"):
        rewrite_wheel(wheel, out)
    assert inspect_wheel(rewrite_wheel(wheel, out, values={"cuda_version": "12.2"})).contradictions == ()


def test_an_edited_witness_is_not_copied_into_build_info(tmp_path, out):
    wheel = write_wheel(tmp_path, recent_linux_files(), edits={CUDA_CONFIG: cuda_config(CUDA="12.2")})
    with pytest.raises(RefitError, match="cannot be trusted"):
        rewrite_wheel(wheel, out)


def test_a_changed_member_does_not_come_out_looking_whole(tmp_path, out):
    wheel = write_wheel(tmp_path, recent_linux_files(), edits={"__init__.py": "changed"})
    assert record_problems(rewrite_wheel(wheel, out)) == ["tensorflow/__init__.py differs from RECORD."]


def test_the_original_is_never_replaced(tmp_path):
    with pytest.raises(RefitError, match="another directory"):
        rewrite_wheel(old_windows_wheel(tmp_path), tmp_path)


def test_an_interrupted_copy_leaves_nothing(tmp_path, out, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setattr(repack, "render_record", interrupt)
    with pytest.raises(KeyboardInterrupt):
        rewrite_wheel(old_windows_wheel(tmp_path), out)
    assert list(out.iterdir()) == []


def test_a_build_names_its_wheel_and_drops_the_manylinux_claim(tmp_path, out):
    wheel = write_wheel(
        tmp_path,
        recent_linux_files(),
        version="2.14.1+selfbuilt",
        tag="cp311-cp311-manylinux_2_17_x86_64.manylinux2014_x86_64",
        package="tensorflow-2.14.1+selfbuilt.data/purelib/tensorflow",
    )
    copy = rewrite_wheel(
        wheel, out, local_version="cu118.sm86", extra_metadata={"a": b"1"}, drop_manylinux=True
    )
    stem = "tensorflow-2.14.1+cu118.sm86"
    assert copy.name == f"{stem}-cp311-cp311-linux_x86_64.whl"
    with zipfile.ZipFile(copy) as archive:
        assert archive.testzip() is None
        assert {name.split("/")[0] for name in archive.namelist()} == {f"{stem}.data", f"{stem}.dist-info"}
        assert archive.read(f"{stem}.dist-info/WHEEL").endswith(b"false\nTag: cp311-cp311-linux_x86_64\n")
        assert archive.read(f"{stem}.dist-info/METADATA").endswith(b"2.14.1+cu118.sm86\n\nVersion: 0\n")
        assert archive.read(f"{stem}.dist-info/a") == b"1"
    assert record_problems(copy) == []


def test_a_vendors_local_version_stays_before_ours_once(tmp_path, out):
    wheel = write_wheel(tmp_path, recent_linux_files(), version="2.14.1+nv23.03")
    once = rewrite_wheel(wheel, out, local_version="cu118.sm86")
    twice = rewrite_wheel(once, tmp_path / "again", local_version="cu118.sm86")
    assert once.name == twice.name == "tensorflow-2.14.1+nv23.3.cu118.sm86-cp311-cp311-linux_x86_64.whl"
    assert str(inspect_wheel(twice).needs.version) == "2.14.1+nv23.3.cu118.sm86"
    assert record_problems(twice) == []


def test_the_bytes_depend_on_neither_order_nor_time(tmp_path):
    wheel = write_wheel(tmp_path, recent_linux_files())
    shuffled = tmp_path / "shuffled" / wheel.name
    shuffled.parent.mkdir()
    with zipfile.ZipFile(wheel) as source, zipfile.ZipFile(shuffled, "w") as target:
        for name in reversed(source.namelist()):
            target.writestr(
                zipfile.ZipInfo(name, (2001, 2, 3, 4, 5, 6)), source.read(name), zipfile.ZIP_DEFLATED
            )
    assert (
        rewrite_wheel(wheel, tmp_path / "a").read_bytes()
        == rewrite_wheel(shuffled, tmp_path / "b").read_bytes()
    )


@pytest.mark.parametrize(
    ("os", "written", "expected"),
    [
        ("linux", {"is_cuda_build": False, "cpu_compiler": "gcc"}, {"is_cuda_build": True}),
        (
            "linux",
            {"cuda_version": "11", "cudnn_version": ""},
            {"cuda_version": "11.2", "cudnn_version": "8"},
        ),
        ("linux", {"cuda_version": "11.2.2"}, {"cuda_version": "11.2.2"}),
        ("linux", {"cuda_version": "12.5.1"}, {"cuda_version": "11.2"}),
        ("linux", {"cuda_compute_capabilities": []}, {"cuda_compute_capabilities": ["sm_61", "compute_86"]}),
        ("windows", {"cuda_version_number": ""}, {"cuda_version_number": "11.2"}),
        (
            "windows",
            {"cuda_version": "", "cudnn_version": ""},
            {"cuda_version": "64_112", "cudnn_version": "64_8"},
        ),
        ("windows", {"cudart_dll_name": "cudart64_112.dll"}, {"cudart_dll_name": "cudart64_110.dll"}),
    ],
)
def test_expected_values_keep_each_eras_keys_and_spelling(os, written, expected):
    toolchain = {"cuda": Version("11.2.152"), "cudnn": Version("8.1.1")}
    assert (
        expected_values(written, **toolchain, capabilities=parse_capabilities("8.6,6.1"), os=os) == expected
    )


@pytest.mark.parametrize(
    ("typed", "values"),
    [
        (" CUDA-Version = '12.10' ", {"cuda_version": "12.10"}),
        ("is_cuda_build=TRUE", {"is_cuda_build": True}),
        ("cpu_compiler=a=b", {"cpu_compiler": "a=b"}),
        ("cuda_compute_capabilities=8.6+PTX;61;", {"cuda_compute_capabilities": ["sm_61", "compute_86"]}),
        (
            "cuda_compute_capabilities=['sm_61', 'compute_86']",
            {"cuda_compute_capabilities": ["sm_61", "compute_86"]},
        ),
    ],
)
def test_set_takes_values_as_people_type_them(typed, values):
    assert parse_assignments([typed]) == values


@pytest.mark.parametrize(
    "typed",
    [["a"], ["=1"], ["a="], ["a=1\nimport os"], ["is_cuda_build=maybe"], ["a=1", "A=2"], ["a=" + "x" * 2000]],
)
def test_set_refuses_what_it_cannot_read(typed):
    with pytest.raises(RefitError):
        parse_assignments(typed)


def test_the_command_says_what_it_changed(tmp_path):
    wheel = write_wheel(tmp_path, recent_linux_files(cudnn_version="7"))
    arguments = [
        "build-info",
        "--wheel",
        wheel,
        "--set",
        "cpu_compiler=it's",
        "--set",
        "is_tensorrt_build=no",
    ]
    assert "cudnn_version 7 8 agrees" in " ".join(tf_refit(*arguments, cwd=tmp_path, code=0).stdout.split())
    report = json.loads(tf_refit(*arguments, "--json", cwd=tmp_path, code=0).stdout)
    changes = {change["key"]: change["value"] for change in report["changes"]}
    assert changes == {"cpu_compiler": "it's", "is_tensorrt_build": False, "cudnn_version": "8"}
    assert changes.items() <= inspect_wheel(tmp_path / report["wheel"]).build_info.items()
