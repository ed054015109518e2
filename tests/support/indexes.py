"""Small wheels as `build` would leave them, and real index servers on loopback."""

import base64
import hashlib
import os
import random
import socket
import subprocess
import time
import zipfile
from contextlib import contextmanager

import requests
from packaging.version import Version

from sandbox.store import pip_env
from support.cli import CHECKOUT
from tfrefit.core.checks import Check, Status
from tfrefit.core.documents import to_json
from tfrefit.core.files import sha256_of
from tfrefit.core.versions import parse_capabilities
from tfrefit.verify.record import TestRecord, save_record
from tfrefit.wheel.manifest import MANIFEST_NAME, Manifest

USER, PASSWORD = "lab", "correct-horse-9"
LOGIN = {"TWINE_USERNAME": USER, "TWINE_PASSWORD": PASSWORD}


def write_wheel(directory, name, version, files, *, tag="py3-none-any", metadata="", wheel_tag=None):
    info = f"{name}-{version}.dist-info"
    members = {path.replace("{info}", info): content for path, content in files.items()} | {
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{metadata}".encode(),
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {wheel_tag or tag}\n".encode(),
    }
    record = "".join(
        f"{path},sha256={base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip('=')},{len(data)}\n"
        for path, data in members.items()
    )
    directory.mkdir(parents=True, exist_ok=True)
    wheel = directory / f"{name}-{version}-{tag}.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        for path, data in (members | {f"{info}/RECORD": f"{record}{info}/RECORD,,\n"}).items():
            archive.writestr(zipfile.ZipInfo(path), data)
    return wheel


def record_test(wheel, cpu=Status.PASSED, gpu=Status.PASSED):
    checks = (Check("import", cpu), Check("matmul on the GPU", gpu, needs_gpu=True))
    save_record(wheel, TestRecord(wheel.name, sha256_of(wheel), checks))
    return wheel


def manifest_json(cuda="12.2", release="2.14.1", compute="7.5", **fields):
    facts = {
        "tag": f"v{release}", "rehearsal": False, "source_sha256": "0" * 64, "source_origin": "a test",
        "os": "linux", "arch": "x86_64", "python": Version("3.11"), "cuda": Version(cuda),
        "cudnn": Version("8.6"), "compiler": "gcc 11", "cuda_compiler": "nvcc", "bazel": Version("6.1.0"),
        "capabilities": parse_capabilities(compute), "variant": "cu122", "glibc": Version("2.17"),
    }  # fmt: skip
    return to_json(Manifest(**facts | fields)).encode()


def built_wheel(
    directory, cuda="12.2", *, name="tensorflow", release="2.14.1", compute="7.5", padding=0, variant=None,
    tag="py3-none-linux_x86_64", wheel_tag=None, requires="", vendor="", **manifest,
):  # fmt: skip
    """A stand-in that holds a manifest, and a module that says which CUDA it is for."""
    variant = variant or f"cu{cuda.replace('.', '')}"
    files = {
        f"{name}/__init__.py": f"CUDA = {cuda!r}\n".encode(),
        f"{name}/padding": random.Random(0).randbytes(padding),
        f"{{info}}/{MANIFEST_NAME}": manifest_json(cuda, release, compute, variant=variant, **manifest),
    }
    metadata = "Requires-Python: >=3.9\n" + "".join(f"Requires-Dist: {each}\n" for each in requires.split())
    version = f"{release}+{vendor}{variant}"
    return write_wheel(directory, name, version, files, tag=tag, wheel_tag=wheel_tag, metadata=metadata)


def with_bytecode():
    """The variables for a server, which starts several times as fast if it may keep its bytecode."""
    return {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def listening(command, port, log):
    with log.open("ab") as output:
        server = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, env=with_bytecode()
        )
    try:
        deadline = time.monotonic() + 120
        while True:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            assert server.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.05)
        yield f"http://127.0.0.1:{port}"
    finally:
        server.kill()
        server.wait()


def _program(name):
    return pip_env("index-servers", "pypiserver[passlib]", "devpi-server") / "bin" / name


def _htpasswd(directory):
    directory.mkdir(parents=True, exist_ok=True)
    digest = base64.b64encode(hashlib.sha1(PASSWORD.encode()).digest()).decode()
    (directory / "htpasswd").write_text(f"{USER}:{{SHA}}{digest}\n")
    return directory / "htpasswd"


def pypiserver(directory, *options):
    port, passwords = free_port(), _htpasswd(directory)
    (directory / "packages").mkdir(exist_ok=True)
    command = [_program("pypi-server"), "run", "-i", "127.0.0.1", "-p", str(port), "-P", passwords]
    return listening(
        [*command, "--disable-fallback", *options, directory / "packages"], port, directory / "log"
    )


def pypiserver_variants(directory):
    port, passwords = free_port(), _htpasswd(directory)
    command = [_program("python"), CHECKOUT / "scripts" / "pypiserver-variants", directory / "packages"]
    return listening(
        [*command, "--passwords", passwords, "--listen", f"127.0.0.1:{port}"], port, directory / "log"
    )


@contextmanager
def devpi(directory):
    """Yields the URL of a user who has no index yet."""
    port, state = free_port(), ["--serverdir", directory / "state"]
    setup = [_program("devpi-init"), *state, "--no-root-pypi", "--root-passwd", PASSWORD]
    subprocess.run(setup, check=True, capture_output=True, env=with_bytecode())
    command = [_program("devpi-server"), *state, "--host", "127.0.0.1", "--port", str(port), "--offline-mode"]
    with listening(command, port, directory / "log") as url:
        requests.put(f"{url}/{USER}", json={"password": PASSWORD}, auth=("root", PASSWORD)).raise_for_status()
        yield f"{url}/{USER}"
