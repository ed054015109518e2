import json
import os
import shutil
import signal
import subprocess
import threading
import time

import pytest
from packaging.version import Version

from support.cli import TF_REFIT, tf_refit
from support.downloads import read_tree, sha256, source_files, tar_bytes, write_tree
from tfrefit.core.errors import RefitError
from tfrefit.core.home import Area
from tfrefit.releases import tag_of, version_of_tag
from tfrefit.source import fetch as fetching
from tfrefit.source.fetch import fetch, peek, record_path
from tfrefit.source.git import git_source, run_git
from tfrefit.source.tree import tree_version

TAG, PATH = "v2.14.1", "/v2.14.1.tar.gz"
FILES = source_files()
ARCHIVE = tar_bytes(FILES)
KNOWN = ["v1.15.5", "v2.4.1", "v2.12.0", "v2.13.0", "v2.13.1", "v2.14.0", "v2.14.1", "v2.15.0"]


@pytest.fixture
def mirror(server):
    server.offer(PATH, ARCHIVE)
    return server.url


@pytest.fixture
def checkout(tmp_path):
    return write_tree(tmp_path / "my checkout é", FILES)


def forget_downloads():
    for area in (Area.SOURCES, Area.DOWNLOADS):
        shutil.rmtree(area.path)


def test_a_tag_is_downloaded_once(server, mirror):
    tree = fetch("2.14.1", None, mirror=mirror)
    assert (tree.version, tree.sha256, tree.origin) == (Version("2.14.1"), sha256(ARCHIVE), mirror + PATH)
    assert read_tree(tree.path) == FILES
    assert fetch(TAG, None, mirror=mirror) == tree
    assert len(server.requests) == 1


def test_the_first_hash_binds_later_downloads_from_any_mirror(server, mirror):
    fetch(TAG, None, mirror=mirror)
    forget_downloads()
    server.offer("/other" + PATH, tar_bytes(FILES | {"extra": ""}))
    with pytest.raises(RefitError, match="first fetched") as caught:
        fetch(TAG, None, mirror=mirror + "/other")
    assert str(record_path(TAG)) in caught.value.next_step
    record_path(TAG).unlink()
    assert (fetch(TAG, None, mirror=mirror + "/other").path / "extra").exists()


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (b"<html>Sign in</html>", "web page"),
        (ARCHIVE[:-20], "damaged"),
        (tar_bytes({"README": ""}), "not a TensorFlow source tree"),
        (tar_bytes(source_files("2.13.0")), "holds TensorFlow 2.13.0, not v2.14.1"),
    ],
    ids=["page", "cut", "other project", "other release"],
)
def test_a_bad_first_download_is_not_recorded(server, body, message):
    server.offer(PATH, body)
    with pytest.raises(RefitError, match=message):
        fetch(TAG, None, mirror=server.url)
    server.offer(PATH, ARCHIVE)
    assert fetch(TAG, None, mirror=server.url).sha256 == sha256(ARCHIVE)


@pytest.mark.parametrize("text", ["", "[]", '{"format": 1, "origin": "", "sha256": "../.."}'])
def test_a_damaged_record_is_not_taken_for_none(mirror, text):
    fetch(TAG, None, mirror=mirror)
    record_path(TAG).write_text(text)
    with pytest.raises(RefitError, match="damaged"):
        fetch(TAG, None, mirror=mirror)


@pytest.mark.parametrize(
    "damage",
    [
        lambda tree: (tree / ".bazelversion").write_text("9.9.9\n"),
        lambda tree: (tree / "WORKSPACE").unlink(),
        lambda tree: (tree / "tensorflow/stray").touch(),
        lambda tree: tree.with_name(f".{tree.name}.seal").write_text("{"),
        shutil.rmtree,
    ],
)
def test_an_altered_tree_is_restored_without_the_network(server, mirror, damage):
    tree = fetch(TAG, None, mirror=mirror)
    time.sleep(0.02)  # Past one tick of the file system's clock.
    damage(tree.path)
    assert peek(TAG, None) is None
    assert read_tree(fetch(TAG, None, mirror=mirror).path) == FILES
    assert len(server.requests) == 1


def test_hard_linking_is_not_an_alteration(mirror, tmp_path):
    os.link(fetch(TAG, None, mirror=mirror).path / "WORKSPACE", tmp_path / "link")
    assert (fetch(TAG, None, mirror=mirror).path / "WORKSPACE").samefile(tmp_path / "link")


@pytest.mark.parametrize("tag", ["v2.14.7", "tf-2.14.1"])
def test_an_unknown_tag_lists_near_ones(mirror, tag):
    with pytest.raises(RefitError, match=r"nearest known tags are v2\.14\.1, v2\.14\.0, v2\.1[35]") as caught:
        fetch(tag, None, mirror=mirror, known_tags=KNOWN)
    assert "v1.15.5" not in str(caught.value)


def test_a_tag_newer_than_the_table_is_fetched(mirror):
    assert fetch(TAG, None, mirror=mirror, known_tags=["v2.4.1"]).version == Version("2.14.1")


def test_a_mirror_can_be_a_directory(tmp_path):
    (tmp_path / "v2.14.1.tar.gz").write_bytes(ARCHIVE)
    assert fetch(TAG, None, mirror=str(tmp_path)).sha256 == sha256(ARCHIVE)


def test_a_url_can_pin_its_hash(mirror):
    with pytest.raises(RefitError, match="was expected"):
        fetch(None, f"{mirror}{PATH}#sha256={'0' * 64}")
    assert fetch(None, f"{mirror}{PATH}#sha256={sha256(ARCHIVE)}").sha256 == sha256(ARCHIVE)


def test_a_checkout_is_copied_without_its_leftovers_and_never_changed(checkout, tmp_path):
    leftovers = [".git/HEAD", ".tf_configure.bazelrc", "tools/python_bin_path.sh", "env/pyvenv.cfg"]
    clean = fetch(TAG, str(checkout))
    write_tree(checkout, dict.fromkeys(leftovers, "old"))
    (checkout / "bazel-out").symlink_to(tmp_path)
    before = [(path, path.lstat().st_ctime_ns) for path in checkout.rglob("*")]
    shutil.rmtree(clean.path)
    assert fetch(TAG, str(checkout)) == clean
    assert read_tree(clean.path) == FILES
    assert [(path, path.lstat().st_ctime_ns) for path in checkout.rglob("*")] == before


def test_an_old_configures_import_is_dropped(checkout):
    kept = "build --x\nimport %workspace%/.tf_configure.bazelrc\n"
    (checkout / ".bazelrc").write_text(f"import {checkout}/.tf_configure.bazelrc\n{kept}")
    assert (fetch(TAG, str(checkout)).path / ".bazelrc").read_text() == kept


def test_an_edit_gives_a_new_tree_even_with_the_same_size_and_date(checkout, monkeypatch):
    monkeypatch.setattr("tfrefit.core.stamps._COARSEST_CLOCK_NS", 0)
    first, file = fetch(TAG, str(checkout)), checkout / ".bazelversion"
    status = file.stat()
    time.sleep(0.02)
    file.write_text("6.5.0\n")
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    second = fetch(TAG, str(checkout))
    assert [(tree.path / ".bazelversion").read_text() for tree in (first, second)] == ["6.1.0\n", "6.5.0\n"]
    monkeypatch.setattr(fetching, "tree_sha256", lambda _: pytest.fail("an unchanged checkout was read"))
    assert fetch(TAG, str(checkout)) == second


def test_a_home_inside_the_checkout_is_not_source(checkout, monkeypatch):
    monkeypatch.setenv("TFREFIT_HOME", str(checkout / "cache"))
    assert read_tree(fetch(TAG, str(checkout)).path) == FILES


def test_a_checkouts_links_stay_inside_the_copy(checkout, tmp_path):
    (checkout / "inner").symlink_to(checkout / "WORKSPACE")
    assert os.readlink(fetch(TAG, str(checkout)).path / "inner") == "WORKSPACE"
    (checkout / "outer").symlink_to(tmp_path)
    with pytest.raises(RefitError, match=r"'outer'.*outside"):
        fetch(TAG, str(checkout))


def test_peek_neither_writes_nor_downloads(checkout, tmp_path, home, server):
    (archive := tmp_path / "tf.tgz").write_bytes(ARCHIVE)
    for source in (str(checkout), str(archive), archive.as_uri()):
        read = peek(TAG, source)
        assert {name: read(name) for name in FILES} == FILES
        assert read("absent") is None
        with pytest.raises(RefitError, match=r"not v2\.13\.0"):
            peek("2.13.0", source)
    assert [peek(TAG, None), peek(None, None), peek(TAG, server.url + PATH)] == [None] * 3
    assert (list(home.iterdir()), server.requests) == ([], [])


def test_peek_reads_what_was_fetched(mirror):
    fetch(TAG, None, mirror=mirror)
    assert peek("2.14.1", None)(".bazelversion") == "6.1.0\n"


@pytest.mark.parametrize(
    ("files", "version"),
    [
        (source_files("2.15.0", "-rc1"), "2.15.0rc1"),
        (source_files("1.15.5", "-nv22"), "1.15.5"),
        (source_files("0.0.0") | {"tensorflow/tf_version.bzl": '# x\nTF_VERSION = "2.21.0"\n'}, "2.21.0"),
    ],
)
def test_tree_versions(files, version):
    assert tree_version(files.get) == Version(version)


def test_a_candidate_is_not_its_release(tmp_path):
    candidate = str(write_tree(tmp_path, source_files("2.15.0", "-rc1")))
    assert fetch("2.15.0rc1", candidate).version == Version("2.15.0rc1")
    with pytest.raises(RefitError, match=r"not v2\.15\.0\."):
        fetch("v2.15.0", candidate)


def test_tag_spellings():
    tags = [tag_of(version_of_tag(text)) for text in (" V2.14.1 ", "2.15.0RC1", "v2.0.0-beta1")]
    assert tags == ["v2.14.1", "v2.15.0-rc1", "v2.0.0-beta1"]


def commit(checkout, *then):
    for words in (["init", "-b", "main"], ["add", "."], ["commit", "-m", "."], *then):
        identity = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
        subprocess.run(["git", *identity, *words], cwd=checkout, check=True, capture_output=True)
    return f"git+{checkout.as_uri()}"


def test_git_tags_stay_and_branches_move(checkout):
    url = commit(checkout, ["tag", TAG])
    tagged = fetch(TAG, url)
    assert (read_tree(tagged.path), tagged.sha256) == (FILES, fetch(TAG, str(checkout)).sha256)
    assert fetch(None, url + "#main").sha256 == tagged.sha256

    commit(write_tree(checkout, {"new": ""}), ["tag", "-f", TAG])
    assert (fetch(TAG, url + "#main").path / "new").exists()
    assert fetch(TAG, url) == tagged
    forget_downloads()
    with pytest.raises(RefitError, match="first fetched"):
        fetch(TAG, url)


def test_a_tag_that_git_lacks(checkout):
    with pytest.raises(RefitError, match=r"(?s)Cannot fetch.*v2\.14\.7.*nearest known tags are v2\.14\.1"):
        fetch("v2.14.7", commit(checkout), known_tags=KNOWN)


@pytest.mark.parametrize(
    ("source", "parsed"),
    [
        ("git@host:lab/tf.git", ("git@host:lab/tf.git", TAG)),
        ("git+https://host/tf.git@r2.14", ("https://host/tf.git", "r2.14")),
        ("git+https://host/lab/tf@r2.14", ("https://host/lab/tf", "r2.14")),
        ("ssh://git@host/tf#fix/a", ("ssh://git@host/tf", "fix/a")),
        ("https://github.com/lab/tf", ("https://github.com/lab/tf", TAG)),
        ("https://github.com/lab/tf/archive/v2.14.1.tar.gz", None),
        ("/src/tf.git", None),
    ],
)
def test_git_urls(source, parsed):
    found = git_source(source, TAG)
    assert (found and (found.url, found.ref)) == parsed


def test_the_task_prints_json_and_keeps_credentials_to_itself(server, mirror, home):
    private = mirror.replace("://", "://me:hunter22@") + "/{tag}.tar.gz?auth=opensesame"
    runs = [
        tf_refit("fetch", "--tag", "2.14.1", "--source-mirror", private, "--json", code=0),
        tf_refit("fetch", "--tag", "2.14.7", "--source-mirror", private, code=2),
        tf_refit("fetch", "--source", mirror.replace("://", "://me:hunter22@") + "/tf.git", code=2),
    ]
    assert json.loads(runs[0].stdout) == {
        "format": 1,
        "path": str(Area.SOURCES.path / sha256(ARCHIVE)[:16]),
        "version": "2.14.1",
        "sha256": sha256(ARCHIVE),
        "origin": f"{mirror}{PATH}?***",
    }
    assert "v2.14.1" in runs[1].stderr
    written = b"".join(path.read_bytes() for path in home.rglob("*") if path.is_file()).decode("latin-1")
    everything = written + "".join(run.stdout + run.stderr for run in runs)
    assert "hunter22" not in everything and "opensesame" not in everything


def test_a_killed_fetch_is_resumed_and_two_at_once_download_once(server):
    files = FILES | {"padding": "x" * 400_000}
    release = threading.Event()
    server.offer(PATH, tar_bytes(files, compression=""), {"drop_after": 200_000, "stall": release})
    command = [TF_REFIT, "fetch", "--tag", TAG, "--source-mirror", server.url, "--json"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as doomed:
        while doomed.poll() is None and not any(
            p.stat().st_size for p in Area.DOWNLOADS.path.glob(".*partial")
        ):
            time.sleep(0.01)
        doomed.send_signal(signal.SIGKILL)
    release.set()
    pair = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(2)]
    first, second = (json.loads(process.communicate()[0]) for process in pair)
    assert first == second
    assert read_tree(Area.SOURCES.path / first["sha256"][:16]) == files
    assert [bool(asked) for asked in server.header("Range")] == [False, True]


def test_git_gets_extra_variables_and_not_the_callers_repository(monkeypatch, tmp_path):
    monkeypatch.setenv("GIT_DIR", str(tmp_path / "callers"))
    assert run_git("init", "--quiet", tmp_path / "ours").code == 0
    assert not (tmp_path / "callers").exists()
    author = {"GIT_AUTHOR_NAME": "Ada", "GIT_AUTHOR_EMAIL": "ada@lab.example"}
    assert run_git("var", "GIT_AUTHOR_IDENT", env=author).stdout.startswith("Ada <ada@lab.example>")
