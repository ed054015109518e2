"""Real pypiserver, devpi, pip and uv, with small stand-ins for the wheels."""

import json
import os
import shlex
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from support import indexes, machines
from support.cli import TF_REFIT, tf_refit
from support.indexes import LOGIN, PASSWORD, built_wheel, record_test, write_wheel
from tfrefit.core.errors import RefitError
from tfrefit.core.files import sha256_of
from tfrefit.publish.address import parse_address
from tfrefit.publish.catalogue import install_arguments, read_catalogue
from tfrefit.publish.client import Client
from tfrefit.publish.publishing import publish


@pytest.fixture(autouse=True)
def credentials(monkeypatch):
    monkeypatch.setenv("PYTHON_KEYRING_BACKEND", "keyring.backends.null.Keyring")
    for name, value in LOGIN.items():
        monkeypatch.setenv(name, value)


def put(wheel, to):
    return next(publish([wheel], to))


def holds(url):
    """File name -> sha256 of all that the indexes list, whole or not."""
    address = parse_address(url.removesuffix("/{variant}"))
    client = Client(address)
    places = [address.url, *(f"{address.url}{variant}/" for variant in ("cu118", "cu122"))]
    return {wheel.filename: wheel.sha256 for place in places for wheel in client.wheels(place, "tensorflow")}


def usual_index(directory):
    """Stands for PyPI: it has the dependency, and TensorFlows that must not win."""
    releases = [("helper", "1.0"), ("tensorflow", "2.14.1"), ("tensorflow", "2.20.0")]
    for name, version in releases:
        wheel = write_wheel(directory / name, name, version, {f"{name}/__init__.py": b"CUDA = 'official'\n"})
        with (directory / name / "index.html").open("a") as page:
            page.write(f'<a href="{wheel.name}">{wheel.name}</a>\n')
    return directory.as_uri()


def installed_by(command, usual, target):
    variables = {name: value for name, value in os.environ.items() if not name.startswith(("PIP_", "UV_"))}
    variables |= {"PIP_INDEX_URL": usual, "PIP_CONFIG_FILE": os.devnull, "PIP_NO_CACHE_DIR": "1"}
    variables |= {"PIP_DISABLE_PIP_VERSION_CHECK": "1", "UV_PYTHON": sys.executable}
    variables |= {"UV_DEFAULT_INDEX": usual, "UV_NO_CONFIG": "1", "UV_NO_CACHE": "1"}
    program = [sys.executable, "-m", "pip"] if command[0] == "pip" else [Path(sys.executable).with_name("uv")]
    finished = subprocess.run(
        [*program, *command[1:], "--target", target], env=variables, capture_output=True
    )
    assert finished.returncode == 0, finished.stderr.decode()
    assert (target / "helper").is_dir()
    return (target / "tensorflow/__init__.py").read_text()


def check_each_machine_gets_its_own(to, index, directory):
    wheels = [record_test(built_wheel(directory, cuda, requires="helper")) for cuda in ("11.8", "12.2")]
    arguments = ["publish", "--wheel", wheels[0], "--wheel", wheels[1], "--to", to, "--json"]
    published = json.loads(tf_refit(*arguments, code=0).stdout)["published"]
    assert [(each["variant"], each["new"]) for each in published] == [("cu118", True), ("cu122", True)]

    whole = {wheel.name: sha256_of(wheel) for wheel in wheels}
    assert not put(wheels[0], to).new
    again = record_test(
        built_wheel(directory / "other", "11.8", requires="helper", padding=1, compiler="gcc 9")
    )
    with pytest.raises(
        RefitError, match=r"(?s)different bytes.*compiler: gcc 11, now gcc 9.*--build-number 1"
    ):
        put(again, to)
    assert holds(index) == whole
    numbered = next(publish([again], to, build_number=1))
    assert holds(index) == whole | {numbered.wheel: sha256_of(again)}

    usual = usual_index(directory / "usual")
    for cuda in ("11.8", "12.2"):
        snapshot = machines.save(machines.linux(cuda=cuda, gpus=["7.5"], name=cuda), directory)
        answer = tf_refit("which", "--index", index, "--snapshot", snapshot, "--json", code=0)
        assert "Downloading" not in answer.stderr
        for tool in ("pip", "uv"):
            command = json.loads(answer.stdout)[tool]
            assert installed_by(command, usual, directory / f"{tool}-{cuda}") == f"CUDA = '{cuda}'\n"
            is_numbered = (directory / f"{tool}-{cuda}/tensorflow/padding").stat().st_size == 1
            assert is_numbered == (cuda == "11.8")
        assert (json.loads(answer.stdout)["published"]["manifest"]["wheel"] == numbered.wheel) == is_numbered


@contextmanager
def stalling_relay(port, allowance):
    """Passes traffic on to a server until one connection has sent `allowance` bytes."""
    stalled, listener = threading.Event(), socket.create_server(("127.0.0.1", 0))

    def pump(source, sink, limit):
        sent = 0
        try:
            while data := source.recv(65536):
                if sent < limit:
                    sink.sendall(data)
                if (sent := sent + len(data)) >= limit:
                    stalled.set()
            sink.shutdown(socket.SHUT_WR)
        except OSError:
            sink.close()

    def accept():
        while True:
            try:
                client = listener.accept()[0]
            except OSError:
                return
            server = socket.create_connection(("127.0.0.1", port))
            for ends in ((client, server, allowance), (server, client, float("inf"))):
                pumps.append(threading.Thread(target=pump, args=ends, daemon=True))
                pumps[-1].start()

    pumps = []
    threading.Thread(target=accept, daemon=True).start()
    with listener:
        yield listener.getsockname()[1], stalled
    for thread in pumps:
        thread.join(10)


def check_faults_leave_it_consistent(to, directory):
    before = holds(to)
    wheel = record_test(built_wheel(directory / "large", release="2.14.0", padding=4 << 20))

    refused = tf_refit("publish", "--wheel", wheel, "--to", to, env={"TWINE_PASSWORD": "wrong-horse"}, code=1)
    assert "Check the user name and password" in refused.stderr
    assert "horse" not in refused.stdout + refused.stderr

    port = urlsplit(to).port
    with stalling_relay(port, 2 << 20) as (relay, stalled):
        command = [TF_REFIT, "publish", "--wheel", wheel, "--to", to.replace(f":{port}", f":{relay}")]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as uploader:
            assert stalled.wait(60)
            uploader.kill()
    assert holds(to) == before

    assert put(wheel, to).new
    assert holds(to) == before | {wheel.name: sha256_of(wheel)}
    return wheel


def check_server_down(wheel, to):
    failed = tf_refit("publish", "--wheel", wheel, "--to", to.replace("://", f"://lab:{PASSWORD}@"), code=1)
    assert "Cannot reach" in failed.stderr and PASSWORD not in failed.stdout + failed.stderr


@pytest.mark.parametrize("server", [indexes.devpi, indexes.pypiserver_variants])
def test_a_server_with_an_index_for_each_variant(server, tmp_path):
    with server(tmp_path / "server") as url:
        to = f"{url}/{{variant}}"
        check_each_machine_gets_its_own(to, url, tmp_path)
        wheel = check_faults_leave_it_consistent(to, tmp_path)
    check_server_down(wheel, to)


@pytest.mark.parametrize("engine", ["wsgiref", pytest.param("auto", marks=pytest.mark.slow)])
def test_a_plain_pypiserver_holds_one_variant(tmp_path, engine):
    with indexes.pypiserver(tmp_path / "server", "--server", engine) as url:
        put(record_test(built_wheel(tmp_path, "12.2")), url)
        other = record_test(built_wheel(tmp_path, "11.8"))
        with pytest.raises(RefitError, match="would hold the variants cu118 and cu122"):
            put(other, url)
        with pytest.raises(RefitError, match="There is no index at"):
            put(other, f"{url}/{{variant}}")
        check_faults_leave_it_consistent(url, tmp_path)


def test_a_directory(tmp_path):
    index = str(tmp_path / "the lab's index")
    check_each_machine_gets_its_own(index, index, tmp_path)
    snapshot = tmp_path / "12.2.json"
    printed = tf_refit("which", "--index", index, "--snapshot", snapshot, "--uv", code=0).stdout
    assert (
        installed_by(shlex.split(printed), (tmp_path / "usual").as_uri(), tmp_path / "t") == "CUDA = '12.2'\n"
    )


def test_a_directory_behind_a_web_server(tmp_path, capsys):
    port, index = indexes.free_port(), tmp_path / "index"
    server = [sys.executable, "-m", "http.server", "--bind", "127.0.0.1", "--directory", index, str(port)]
    with indexes.listening(server, port, tmp_path / "log") as url:
        for cuda in ("11.8", "12.2"):
            put(record_test(built_wheel(tmp_path, cuda, requires="helper")), str(index))
        entries = read_catalogue([f"{url}/{{variant}}"], None)
        assert [entry.index_url for entry in entries] == [f"{url}/cu118/simple/", f"{url}/cu122/simple/"]
        command = ["uv", "pip", *install_arguments("tensorflow==2.14.1+cu118", entries[0].index_url)]
        assert installed_by(command, usual_index(tmp_path / "usual"), tmp_path / "t") == "CUDA = '11.8'\n"
        # With no manifest beside it and no ranges, a wheel is downloaded, but only once.
        for manifest in index.rglob("*.manifest.json"):
            manifest.unlink()
        assert len(read_catalogue([url], None)) == len(read_catalogue([url], None)) == 2
        assert capsys.readouterr().err.count("Downloading") == 2
