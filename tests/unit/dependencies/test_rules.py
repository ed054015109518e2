import pytest

from support.downloads import read_tree, sha256, tar_bytes, write_tree
from tfrefit.core.errors import RefitError
from tfrefit.dependencies.model import Supply
from tfrefit.dependencies.rules import obtain_rules
from tfrefit.dependencies.store import Store

NAMES = ["bazel_skylib", "rules_cc", "rules_python"]
SKYLIB = tar_bytes({"lib/paths.bzl": "paths"}, top="")
PYTHON = tar_bytes({"WORKSPACE": "own", "defs.bzl": "defs"}, top="rules_python-1/")


@pytest.fixture
def tree(tmp_path, server):
    skylib, python = server.offer("/skylib.tgz", SKYLIB), server.offer("/python.tgz", PYTHON)
    files = {
        "WORKSPACE": f"""
http_archive(name = "bazel_skylib", sha256 = "{sha256(SKYLIB)}", urls = ["{server.url}/gone", "{skylib}"])
load("//tensorflow:workspace2.bzl", "workspace")
workspace()
""",
        "tensorflow/workspace2.bzl": f"""
tf_http_archive = repository_rule()

def tf_mirror_urls(url):
    return [url]

def workspace():
    http_archive(name = "bazel_skylib", sha256 = "later", url = "ignored")
    tf_http_archive(
        name = "rules_python",
        sha256 = "{sha256(PYTHON)}",
        strip_prefix = "rules_python-1",
        urls = tf_mirror_urls("{python}"),
    )
""",
    }
    return Store(write_tree(tmp_path / "tree", files), tmp_path / "cache", {})


def test_pinned_rules_are_downloaded_once_and_the_rest_left_out(tree, server):
    found = obtain_rules(tree, Supply(), NAMES, None)
    assert {name: read_tree(path) for name, path in found.items()} == {
        "bazel_skylib": {"lib/paths.bzl": "paths", "WORKSPACE": 'workspace(name = "bazel_skylib")\n'},
        "rules_python": {"WORKSPACE": "own", "defs.bzl": "defs"},
    }
    assert obtain_rules(tree, Supply(), NAMES, None) == found
    assert len(server.requests) == 3


def test_a_changed_archive_is_refused(tree, server):
    server.offer("/python.tgz", SKYLIB)
    with pytest.raises(RefitError, match=r"(?s)was expected.*--rules"):
        obtain_rules(tree, Supply(), NAMES, None)


def test_a_local_directory_must_have_what_is_pinned(tree, server, tmp_path):
    local = write_tree(tmp_path / "rules", {"bazel_skylib/WORKSPACE": "", "rules_cc/WORKSPACE": ""})
    with pytest.raises(RefitError, match=r"lacks rules_python\."):
        obtain_rules(tree, Supply(), NAMES, str(local))
    (local / "rules_python").mkdir()
    assert obtain_rules(tree, Supply(), NAMES, str(local)) == {name: local / name for name in NAMES}
    assert not server.requests


@pytest.mark.parametrize(
    ("text", "message"),
    [("http_archive(", "Cannot parse"), ('http_archive(name = "rules_cc", url = "/x")', "no pinned hash")],
)
def test_a_workspace_that_will_not_do(tree, text, message):
    (tree.tree / "WORKSPACE").write_text(text)
    with pytest.raises(RefitError, match=message):
        obtain_rules(tree, Supply(), ["rules_cc"], None)
