import pytest

from support.downloads import sha256, tar_bytes, write_tree
from tfrefit.core.files import write_file
from tfrefit.dependencies.pins import read_pins
from tfrefit.dependencies.store import Store
from tfrefit.patching.model import Cure, Edit

HASH = "a" * 64


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "tree", tmp_path / "cache", {})


def pins(store, workspace, **files):
    write_tree(store.tree, {"WORKSPACE": workspace, **{f"{name}.bzl": text for name, text in files.items()}})
    return {pin.name: pin for pin in read_pins(store)}


def test_constants_macros_and_loops_are_followed(store):
    macro = f"""
def repos(*versions):
    for v in versions:
        native.http_archive(name = "a" + v, url = "http://h/%s.tgz" % v, sha256 = "{HASH.upper()}")
"""
    found = pins(store, 'load("//:m.bzl", declare = "repos")\nfail("no")\ndeclare("1", "2")', m=macro)
    assert {name: (pin.addresses, pin.sha256) for name, pin in found.items()} == {
        "a1": (("http://h/1.tgz",), HASH),
        "a2": (("http://h/2.tgz",), HASH),
    }


def test_the_declaration_that_bazel_takes_is_the_one_listed(store):
    def declare(address):
        return f'http_archive(name = "a", url = "{address}")\n'

    assert pins(store, declare("first") + declare("second"))["a"].addresses == ("second",)
    text = declare("first") + 'load("//:m.bzl", "x")\n' + declare("second")
    assert pins(store, text, m="x = 1")["a"].addresses == ("first",)


def test_python_in_a_workspace_is_not_run(store, tmp_path):
    made = tmp_path / "made"
    pins(store, f'import os\nos.mkdir("{made}")\nopen("{made}", "w")\n__import__("os").mkdir("{made}")')
    assert not made.exists()


def test_a_dependencys_own_pins_show_once_it_is_here(store):
    inner = 'def more():\n    native.git_repository(name = "inner", remote = "http://h/i.git", tag = "v1")'
    archive = tar_bytes({"deps.bzl": inner}, top="outer-1/")
    text = f"""
http_archive(name = "outer", url = "http://h/o", sha256 = "{sha256(archive)}", strip_prefix = "outer-1")
load("@outer//:deps.bzl", "more")
more()
"""
    [outer] = pins(store, text).values()
    assert outer.is_loaded
    write_file(store.slot(outer), archive)
    found = pins(store, text)["inner"]
    assert (found.kind, found.revision, found.is_loaded) == ("git", "v1", False)


def with_outer(store, files, more=""):
    """The WORKSPACE, which calls more() of a dependency that is here."""
    archive = tar_bytes(files, top="outer-1/")
    text = f"""
http_archive(name = "outer", url = "o", sha256 = "{sha256(archive)}", strip_prefix = "outer-1"{more})
load("@outer//:deps.bzl", "more")
more()
"""
    write_file(store.slot(pins(store, text)["outer"]), archive)
    return text


def test_text_is_a_label_of_the_rules_own_repository_and_a_label_is_the_trees(store):
    rules = """
rule = repository_rule(attrs = {"patch_file": attr.string_list(), "build_file": attr.label()})
def more():
    rule(name = "inner", url = "i", patch_file = ["//p:a.patch", Label("//q:b.patch")], build_file = "//:B")
"""
    steps = pins(store, with_outer(store, {"deps.bzl": rules}))["inner"].preparation
    assert steps.patches == ("@outer//p:a.patch", "@outer//q:b.patch")
    assert steps.copied == {"BUILD.bazel": "@//:B"}


def test_a_dependency_is_read_after_the_trees_patch_and_our_edits(store):
    line = '    native.http_archive(name = "inner", url = "{}")\n'
    patch = "--- deps.bzl\n+++ deps.bzl\n@@ -1,2 +1,2 @@\n def more():\n"
    write_tree(store.tree, {"a.patch": f"{patch}-{line.format('old')}+{line.format('patched')}"})
    text = with_outer(store, {"deps.bzl": "def more():\n" + line.format("old")}, ', patches = ["//:a.patch"]')
    assert pins(store, text)["inner"].addresses == ("patched",)
    cures = {"outer": [Cure("mend", edits=(Edit("deps.bzl", "patched", "cured"),))]}
    assert [pin.addresses for pin in read_pins(store, cures)] == [("cured",), ("o",)]
