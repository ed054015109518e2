"""Logs in which Bazel names what failed, once or many times."""

import zipfile

import pytest

from support.logs import explain_text
from tfrefit.core.errors import RefitError
from tfrefit.explain import logs
from tfrefit.explain.logs import explain_each, explain_file

KILLED = "gcc: fatal error: Killed signal terminated program cc1plus\n"
END = "Target //p:wheel failed to build\nFAILED: Build did NOT complete successfully\nmake: *** Error: 1\n"


def action(name):
    return (
        f"ERROR: /w/BUILD:1:1: Compiling {name}.cc failed: (Exit 1): gcc failed: x (from target //:{name})\n"
    )


def fetch(name, error):
    return (
        f"ERROR: An error occurred during the fetch of repository '{name}':\nError in download: {error}\n"
        f"ERROR: /w/WORKSPACE:3:1: fetching http_archive rule //external:{name}: Traceback:\n"
    )


@pytest.fixture
def each(tmp_path):
    def explained(text):
        (tmp_path / "log").write_text(text)
        return [(found.kind, *found.targets) for found in explain_each(tmp_path / "log")]

    return explained


@pytest.mark.parametrize(
    ("line", "target", "dependency"),
    [
        (
            "/o/external/re2/BUILD:1:1: Compiling a.cc failed: (Exit 1): x (from target @@re2//:r)",
            "@@re2//:r",
            "re2",
        ),
        (
            "/o/external/re2/BUILD.bazel:1:1: Compiling re2/a.cc [for tool] failed: (Exit 1)",
            "re2/a.cc",
            "re2",
        ),
        ("/o/external/re2/BUILD:1:1: C++ compilation of rule '@re2//:r' failed (Exit 1)", "@re2//:r", "re2"),
        ("C:/my src/tf/BUILD:1:1: Executing genrule //tf:api failed: (Exit 1)", "//tf:api", None),
        ("/w/tf/BUILD:1:1: in cc_library rule //tf:core:", "//tf:core", None),
        ("An error occurred during the fetch of repository 'llvm-raw':", "@llvm-raw", "llvm-raw"),
    ],
)
def test_an_unknown_failure_names_its_target_dependency_and_first_error(line, target, dependency):
    found = explain_text(f"ERROR: {line}\nb.h:7:3: error: odd\nb.h:9:3: error: odder\n{END}")
    assert (found.recognised, found.targets, found.dependency, found.others) == (
        False,
        (target,),
        dependency,
        (),
    )
    assert target in found.cause and (dependency or "TensorFlow itself") in found.cause
    assert "The first error: b.h:7:3: error: odd\n" in found.cause


@pytest.mark.parametrize("batch", [1, 1024])
def test_each_distinct_cause_is_given_once_with_its_targets(each, batch, monkeypatch):
    monkeypatch.setattr(logs, "_BATCH", batch)
    outputs = {"a": KILLED, "b": "b.cc:1:1: error: odd\n", "c": KILLED, "d": "d.cc:5:1: error: odd\n"}
    outputs |= {"e": "e.cc:1:1: error: other\n", "f": "f.h:1:1: error: 'uint8_t' does not name a type\n"}
    log = "".join(action(name) + output for name, output in outputs.items()) + END
    assert each(log) == [
        ("out-of-memory", "//:a", "//:c"),
        ("unrecognised", "//:b", "//:d"),
        ("unrecognised", "//:e"),
        ("missing-include", "//:f"),
    ]
    shown = str(explain_text(log))
    assert all(f"//:{name}" in shown for name in outputs) and shown.count("uses uint8_t") == 1


def test_a_repository_counts_once_however_often_bazel_reports_it(each):
    log = fetch("zlib", "GET returned 404 Not Found") + fetch("png", "odd") + fetch("gif", "GET returned 404")
    log += "ERROR: /w/BUILD:1:1: //:a depends on @zlib//:z. no such package '@zlib//': x\n"
    assert each(log + END) == [("url-gone", "@zlib", "@gif"), ("unrecognised", "@png")]


def test_an_old_bazel_names_the_step_after_its_output(each):
    log = "INFO: From Compiling k.cu.cc:\nk.cu.cc(3): error: odd\n"
    log += "ERROR: /w/BUILD:1:1: output 'k.cu.o' was not created\n"
    log += "ERROR: /w/BUILD:1:1: not all outputs were created or valid\n"
    assert each(log + END) == [("unrecognised", "k.cu.o")]
    assert "k.cu.cc(3): error: odd" in explain_text(log).cause


def test_a_log_without_a_failure_has_no_causes(each):
    assert each(action("a") + KILLED + "INFO: Build completed successfully\n") == []


def test_the_zip_of_a_report(tmp_path):
    with zipfile.ZipFile(tmp_path / "report.zip", "w") as report:
        report.writestr("snapshot.json", "{}")
    with pytest.raises(RefitError, match="holds no log"):
        explain_file(tmp_path / "report.zip")
    with zipfile.ZipFile(tmp_path / "report.zip", "a") as report:
        report.writestr("log.txt", KILLED)
    assert explain_file(tmp_path / "report.zip").kind == "out-of-memory"


def test_a_dependency_that_lacks_many_files_is_one_cause(each):
    lacking = [("curl", "a"), ("curl", "b"), ("zlib", "c")]
    log = "".join(
        f"ERROR: /o/external/{name}/BUILD:1:1: Compiling {file}.c failed: "
        f"missing input file '@@{name}//:{file}.h'\n"
        for name, file in lacking
    )
    assert each(log + END) == [("dependency-lacks-file", "a.c", "b.c"), ("dependency-lacks-file", "c.c")]
