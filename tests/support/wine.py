"""A real Windows CPython, with tf-refit's dependencies, under Wine."""

import io
import os
import subprocess
import sys
import zipfile
from contextlib import contextmanager
from pathlib import Path

import tomli
from pip._vendor import distlib

from sandbox.store import conda_env, part, system_program
from support.cli import CHECKOUT
from tfrefit.core.documents import fingerprint
from tfrefit.core.files import remove_tree


def windows_path(path):
    return "Z:" + str(path).replace("/", "\\")


def windows_env(name, *packages):
    prefix = conda_env(name, *packages, platform="win-64")
    # On Linux, conda puts pip under lib/, which then hides the standard library in Lib/.
    remove_tree(prefix / "lib")
    return prefix


def windows_packages(python, *requirements, dependencies=True):
    """A site-packages directory with the Windows wheels of these requirements."""

    def install(directory):
        target = [
            "--platform",
            "win_amd64",
            "--python-version",
            python,
            "--target",
            directory / "site-packages",
        ]
        options = ["-q", "--only-binary", ":all:", "--no-compile", *([] if dependencies else ["--no-deps"])]
        subprocess.run([sys.executable, "-m", "pip", "install", *options, *target, *requirements], check=True)

    return part(f"windows-packages-{fingerprint(python, requirements)}", install) / "site-packages"


def _dependencies():
    requirements = tomli.loads((CHECKOUT / "pyproject.toml").read_text())["project"]["dependencies"]
    # pip judges a marker by the machine that it runs on, whatever --platform says.
    return windows_packages("3.11", *(each for each in requirements if "'linux'" not in each))


class Wine:
    def __init__(self, prefix):
        self.drive_c = prefix / "drive_c"
        self.variables = {"PATH": os.environ["PATH"], "HOME": str(prefix.parent), "LANG": "C.UTF-8"}
        self.variables |= {
            "WINEPREFIX": str(prefix),
            "WINEDEBUG": "-all",
            "WINEDLLOVERRIDES": "mscoree,mshtml=",
        }
        # pip there must reach the index that pip here does.
        self.variables |= {name: os.environ[name] for name in ("PIP_INDEX_URL",) if name in os.environ}
        self.variables |= {
            name: windows_path(os.environ[name])
            for name in ("PIP_CERT", "SSL_CERT_FILE")
            if name in os.environ
        }
        self.python = windows_env("windows-python-3.11", "python=3.11") / "python.exe"

    def run(self, *command, path=(), env=None, stdin=""):
        """`path` goes before Windows' own PATH."""
        variables = self.variables | {"WINEPATH": ";".join(path)} | (env or {})
        command = [system_program("wine", "wine", "wine64"), *map(str, command)]
        return subprocess.run(
            command,
            env=variables,
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=600,
        )

    def here(self, path):
        """A path on drive C, as this machine knows it."""
        return self.drive_c / path[3:].replace("\\", "/").replace("Users/", "users/")

    def add_nvcc(self, root, version):
        """A stand-in that gives its version, behind the launcher that pip makes scripts with."""
        launcher = (Path(distlib.__file__).parent / "t64.exe").read_bytes()
        program = self.here(f"{root}\\bin\\nvcc.exe")
        program.write_bytes(launcher + f"#!{windows_path(self.python)}\n".encode())
        script = io.BytesIO()
        with zipfile.ZipFile(script, "w") as archive:
            archive.writestr(
                "__main__.py", f"print('Cuda compilation tools, release {version}, V{version}.1')"
            )
        program.write_bytes(program.read_bytes() + script.getvalue())

    def tf_refit(self, *arguments, **options):
        return self.program("from tfrefit.tasks import main; main()", *arguments, **options)

    def program(self, source, *arguments, code, path=(), env=None, packages=()):
        """Runs Python code that can import tf-refit."""
        search = ";".join(map(windows_path, [CHECKOUT / "src", _dependencies(), *packages]))
        finished = self.run(
            self.python, "-c", source, *arguments, path=path, env={"PYTHONPATH": search} | (env or {})
        )
        assert finished.returncode == code and "Traceback" not in finished.stderr, (
            finished.stdout + finished.stderr
        )
        return finished


@contextmanager
def started_wine(directory):
    wine = Wine(directory / "prefix")
    server = system_program("wineserver", "wine", "wine64")
    (directory / "prefix").mkdir()
    # Started apart and kept, or Windows' services would hold each command's pipes open until they end.
    quiet = {"env": wine.variables, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    subprocess.run([server, "--persistent=600"], check=True, **quiet)
    try:
        subprocess.run([system_program("wine", "wine", "wine64"), "wineboot", "--init"], check=True, **quiet)
        yield wine
    finally:
        subprocess.run([server, "--kill"], check=False, **quiet)  # This prefix's server alone.
        subprocess.run([server, "--wait"], check=False, **quiet)
        remove_tree(directory / "prefix")
