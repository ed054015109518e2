import hashlib
import json
import os
import subprocess
from pathlib import Path

import pytest

from support.cli import TF_REFIT, tf_refit
from support.indexes import built_wheel, record_test, write_wheel
from support.miniature import serving
from tfrefit.core.checks import Status
from tfrefit.core.errors import RefitError, StepFailed
from tfrefit.core.files import sha256_of
from tfrefit.publish.address import parse_address
from tfrefit.publish.catalogue import read_catalogue
from tfrefit.publish.client import Client
from tfrefit.publish.publishing import publish
from tfrefit.publish.upload import client_for_upload


def put(wheel, to, **options):
    (published,) = publish([wheel], str(to), **options)
    return published


def contents(directory):
    files = (path for path in directory.rglob("*") if path.is_file() and path.suffix != ".lock")
    return {path.relative_to(directory): path.read_bytes() for path in files}


@pytest.fixture
def wheel(tmp_path):
    return record_test(built_wheel(tmp_path / "built"))


def test_a_directory_gets_pages_hashes_metadata_and_the_manifest(wheel, tmp_path):
    published = put(wheel, tmp_path / "index")
    project = tmp_path / "index/cu122/simple/tensorflow"
    assert (published.index_url, published.new) == (project.parent.as_uri() + "/", True)
    metadata = hashlib.sha256((project / f"{wheel.name}.metadata").read_bytes()).hexdigest()
    assert json.loads((project / "index.json").read_text())["files"] == [
        {
            "filename": wheel.name,
            "url": wheel.name.replace("+", "%2B"),
            "hashes": {"sha256": sha256_of(wheel)},
            "core-metadata": {"sha256": metadata},
            "requires-python": ">=3.9",
        }
    ]
    page = (project / "index.html").read_text()
    assert (
        f'#sha256={sha256_of(wheel)}" data-requires-python="&gt;=3.9" data-core-metadata="sha256={metadata}"'
        in page
    )
    assert json.loads((project / f"{wheel.name}.manifest.json").read_text())["wheel_sha256"] == sha256_of(
        wheel
    )
    assert json.loads((project.parent / "index.json").read_text())["projects"] == [{"name": "tensorflow"}]


def test_the_same_bytes_change_nothing_and_others_are_refused(wheel, tmp_path):
    index = tmp_path / "index"
    put(wheel, index)
    before = {name: (index / name).stat().st_mtime_ns for name in contents(index)}
    assert not put(wheel, index / "{variant}").new
    with pytest.raises(RefitError, match="different bytes"):
        put(record_test(built_wheel(tmp_path / "other", padding=1)), index)
    assert {name: (index / name).stat().st_mtime_ns for name in contents(index)} == before


def test_a_refusal_says_what_differs_and_which_number_is_free(tmp_path):
    index, known = tmp_path / "index", {"toolchain_digest": "a"}
    first, second, third = (
        record_test(built_wheel(tmp_path / name, padding=padding, bazel_options=options, **known))
        for name, padding, options in [("1", 0, ("--copt=-g",)), ("2", 0, ()), ("3", 1, ("--copt=-g",))]
    )
    put(first, index)
    with pytest.raises(RefitError, match=r"(?s)Bazel options: no longer --copt=-g.*--build-number 1 "):
        put(second, index)
    numbered = put(second, index, build_number=10)
    assert numbered.wheel == "tensorflow-2.14.1+cu122-10-py3-none-linux_x86_64.whl"
    assert not put(second, index, build_number=10).new and not put(first, index).new
    for number, said in [(None, "manifests agree"), (9, "has build 10"), (10, "now also --copt=-g")]:
        with pytest.raises(RefitError, match=rf"(?s){said}.*--build-number 11"):
            put(third, index, build_number=number)
    assert [entry.manifest.wheel for entry in read_catalogue([str(index)], None)] == [numbered.wheel]


@pytest.mark.parametrize("number", ["0", "1-a", "two", ""])
def test_a_build_number_is_a_whole_number(wheel, tmp_path, number):
    said = tf_refit("publish", "--wheel", wheel, "--to", tmp_path / "index", "--build-number", number, code=2)
    assert "is not a whole number" in said.stderr and not (tmp_path / "index").exists()


@pytest.mark.parametrize("suffix", ["", ".metadata", ".manifest.json"])
def test_publishing_again_mends_a_damaged_file(wheel, tmp_path, suffix):
    put(wheel, tmp_path / "index")
    whole = contents(tmp_path / "index")
    (tmp_path / f"index/cu122/simple/tensorflow/{wheel.name}{suffix}").write_text("damaged")
    put(wheel, tmp_path / "index")
    assert contents(tmp_path / "index") == whole


def publish_until_killed(wheel, index, renames):
    """Dies without any cleaning up, as under SIGKILL, just before a file would get its name."""
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    left, rename = iter(range(renames, -1, -1)), Path.replace
    Path.replace = lambda *paths: rename(*paths) if next(left) else os._exit(9)
    try:
        put(wheel, index)
    finally:
        os._exit(0)


def test_a_kill_at_each_step_leaves_only_whole_wheels_listed(wheel, tmp_path):
    put(wheel, tmp_path / "whole")
    for renames in range(len(contents(tmp_path / "whole"))):
        index = tmp_path / f"killed-{renames}"
        assert publish_until_killed(wheel, index, renames) == 9
        address = parse_address(str(index / "cu122"))
        for listed in Client(address).wheels(address.url, "tensorflow"):
            assert sha256_of(index / "cu122/simple/tensorflow" / listed.filename) == listed.sha256
            assert (index / f"cu122/simple/tensorflow/{listed.filename}.metadata").exists()
        put(wheel, index)
        assert contents(index) == contents(tmp_path / "whole")


def test_someone_elses_page_is_not_overwritten(wheel, tmp_path):
    (tmp_path / "index.html").write_text("The lab's home page")
    with pytest.raises(RefitError, match="did not write"):
        put(wheel, tmp_path)
    assert (tmp_path / "index.html").read_text() == "The lab's home page"


def changed_after_its_test(directory):
    record_test(built_wheel(directory))
    return built_wheel(directory, padding=1)


def renamed(directory, name):
    return record_test(
        built_wheel(directory, name="tfrefit_rehearsal", rehearsal=True).rename(directory / name)
    )


def cut_short(directory):
    os.truncate(wheel := built_wheel(directory), 300)
    return wheel


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda at: built_wheel(at, "11.8"), "No test is recorded"),
        (changed_after_its_test, "No test is recorded"),
        (lambda at: record_test(built_wheel(at), cpu=Status.FAILED), "test failed: import"),
        (lambda at: record_test(built_wheel(at, "11.8"), gpu=Status.NOT_RUN), "--without-gpu-test"),
        (lambda at: record_test(built_wheel(at, rehearsal=True)), "It is a rehearsal"),
        (lambda at: renamed(at, "tensorflow-2.14.1+cu122-py3-none-linux_x86_64.whl"), "It is a rehearsal"),
        (
            lambda at: renamed(at, "tfrefit_rehearsal-2.14.1-py3-none-linux_x86_64.whl"),
            "does not name the variant",
        ),
        (lambda at: renamed(at, "rehearsal.whl"), "not the name of a wheel"),
        (lambda at: record_test(built_wheel(at, tag="py3-none-manylinux2014_x86_64")), "claims manylinux"),
        (lambda at: record_test(built_wheel(at, wheel_tag="py3-none-manylinux1_x86_64")), "claims manylinux"),
        (lambda at: record_test(write_wheel(at, "tensorflow", "2.14.1", {})), "holds no manifest"),
        (cut_short, "not a whole wheel"),
        (lambda at: at / "missing.whl", "no wheel at"),
    ],
)
def test_nothing_is_published_unless_every_wheel_may_be(wheel, tmp_path, make, message):
    with pytest.raises(RefitError, match=message):
        list(publish([wheel, make(tmp_path / "bad")], str(tmp_path / "index")))
    assert not (tmp_path / "index").exists()


def test_a_rehearsal_with_no_gpu_test_goes_out_on_request_under_its_own_name(tmp_path):
    wheel = record_test(built_wheel(tmp_path, name="tfrefit_rehearsal", rehearsal=True), gpu=Status.NOT_RUN)
    put(wheel, tmp_path / "index", without_gpu_test=True)
    assert [path.parent.name for path in (tmp_path / "index").rglob("*.whl")] == ["tfrefit-rehearsal"]


def test_two_variants_are_not_sent_to_one_url(wheel, tmp_path):
    with pytest.raises(RefitError, match="would hold the variants cu118 and cu122"):
        list(publish([wheel, record_test(built_wheel(tmp_path, "11.8"))], "http://127.0.0.1:1/"))


@pytest.mark.parametrize(
    ("text", "url"),
    [
        (" HTTP://host:8080 ", "http://host:8080/"),
        ("http://ada:p/ss-word#1@host/", "http://host/"),
        ("https://host/simple/", "https://host/"),
        ("https://ada:p%40ss-word@host/lab/%7Bvariant%7D/+simple", "https://host/lab/{variant}/"),
    ],
)
def test_addresses(text, url):
    assert parse_address(text).url == url
    assert "ss-word" not in repr(parse_address(text))


@pytest.mark.parametrize(
    "text",
    ["", "host:8080", "http:/host", "ftp://host", "http://", "http://host:x", "http://[", "http://host/{varient}",
     "http://{variant}.host/", "/srv/{variant}/x", "http://ada:hid/den", "ada:hid-den@host/lab"],
)  # fmt: skip
def test_refused_addresses(text):
    with pytest.raises(RefitError) as refusal:
        parse_address(text)
    assert "hid" not in str(refusal.value)


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("user@server:/srv/wheels", "rsync"),
        ("server:wheels", "rsync"),
        ("user@server", "rsync"),
        ("devpi.example.org/lab", "https://devpi.example.org/lab for a server"),
        ("devpi.lab.example/{variant}", "https://devpi.lab.example/{variant}"),
        ("Example.ORG", "./Example.ORG for a directory"),
        ("192.0.2.7/lab", "https://192.0.2.7/lab"),
        ("localhost/lab", "https://localhost/lab"),
        ("[::1]:8080/lab", "a URL like"),
        (r"\\server\wheels", "mounted"),
        ("//server/wheels", "mounted"),
        (r"D:\wheels", "mounted"),
    ],
)
def test_an_address_is_not_taken_for_a_folder(wheel, tmp_path, monkeypatch, text, advice):
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    with pytest.raises(RefitError) as refusal:
        put(wheel, text)
    assert advice in refusal.value.next_step
    assert os.listdir() == []


@pytest.mark.parametrize(
    "text",
    ["wheels", "wheels.d/lab", "tf-2.14", "tf-2.14.new", "2.14.1", ".", "../x.org", ".index",
     "./devpi.example.org/lab", "./user@server:/srv", "lab/run:1", "lab.index"],
)  # fmt: skip
def test_a_folder_is_not_taken_for_an_address(tmp_path, monkeypatch, text):
    monkeypatch.chdir(tmp_path)
    assert parse_address(text).directory == (tmp_path / text).resolve()


def test_a_folder_that_is_there_under_a_hosts_name_is_used_with_a_warning(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "example.org").mkdir()
    assert parse_address("example.org/{variant}").directory == tmp_path / "example.org"
    assert "Write https://example.org" in capsys.readouterr().err


@pytest.mark.parametrize("closed", ["pipe", "descriptor"])
def test_every_wheel_is_published_though_nobody_reads_the_output(wheel, tmp_path, closed):
    other = record_test(built_wheel(tmp_path, "11.8"))
    command = [TF_REFIT, "publish", "--wheel", wheel, "--wheel", other, "--to", tmp_path / "index"]
    reader, writer = os.pipe()
    os.close(reader)
    shell = ["sh", "-c", '"$@" >&-', "sh"] if closed == "descriptor" else []
    finished = subprocess.run([*shell, *command], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (finished.returncode, finished.stderr) == (0, b"")
    assert {path.name for path in (tmp_path / "index").rglob("*.whl")} == {wheel.name, other.name}


def test_a_servers_wheel_is_checked_against_its_listed_hash_and_local_links_are_ignored(wheel, tmp_path):
    put(wheel, tmp_path / "index")
    project = tmp_path / "index/cu122/simple/tensorflow"
    local = record_test(built_wheel(tmp_path, release="2.13.0"))
    with (project / "index.html").open("a") as page:
        page.write(f'<a href="{local.as_uri()}">local</a>')
    with serving(tmp_path / "index") as url, Client(parse_address(url)) as client:
        [listed] = client.wheels(f"{url}/cu122/", "tensorflow")
        with client.downloaded(listed) as copy:
            assert copy.read_bytes() == wheel.read_bytes()
        (project / wheel.name).write_bytes(local.read_bytes())
        with pytest.raises(StepFailed, match="was expected"), client.downloaded(listed):
            pass


def test_credentials_come_from_the_url_then_variables_then_the_closest_pypirc_section(tmp_path, monkeypatch):
    def login(url):
        address = parse_address(url)
        return client_for_upload(address, address.of_variant("cu122")).login

    for name in ("TWINE_USERNAME", "TWINE_PASSWORD"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PYTHON_KEYRING_BACKEND", "keyring.backends.null.Keyring")
    (tmp_path / ".pypirc").write_text(
        "[distutils]\nindex-servers = all lab\n"
        "[all]\nrepository = https://host\nusername = all\npassword = all-secret\n"
        "[lab]\nrepository = https://host/lab/\nusername = lab\npassword = lab-secret\n"
    )
    assert login("https://host/lab/{variant}") == ("lab", "lab-secret")
    assert login("https://host/laboratory") == ("all", "all-secret")
    assert login("https://host.example.org/") is None
    monkeypatch.setenv("TWINE_PASSWORD", "variable-secret")
    assert login("https://host/lab") == ("lab", "variable-secret")
    assert login("https://ada:p%40ss-word@host/lab") == ("ada", "p@ss-word")

    (tmp_path / ".pypirc").write_text("password = stray-secret\n")
    with pytest.raises(RefitError, match="pypirc") as refusal:
        login("https://host/lab")
    assert "stray-secret" not in str(refusal.value)


def test_a_damaged_wheel_does_not_hide_the_others(wheel, tmp_path, capsys):
    for each in (wheel, record_test(built_wheel(tmp_path, "11.8"))):
        put(each, tmp_path / "index")
    (tmp_path / "index/cu122/simple/tensorflow" / wheel.name).write_text("damaged")
    assert [entry.manifest.variant for entry in read_catalogue([str(tmp_path / "index")], None)] == ["cu118"]
    assert f"{wheel.name} is left out" in capsys.readouterr().err
