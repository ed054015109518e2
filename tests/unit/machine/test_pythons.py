"""`detect` and `test` mean the same Python by the same words."""

import json
import subprocess
import sys

import pytest
from packaging.version import Version

from support.cli import tf_refit
from support.wheels import recent_linux_files, write_wheel
from tfrefit.core.errors import RefitError
from tfrefit.machine.pythons import python_for

SERIES = "{}.{}".format(*sys.version_info)


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    directory = tmp_path_factory.mktemp("home") / "env"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", directory], check=True)
    return directory


@pytest.mark.parametrize("named", [SERIES, "3", "python3", "{}", "{}/bin/python", "~/env", None])
def test_detect_and_test_find_the_same_python(environment, tmp_path, named):
    flags = ["--python", named.format(environment)] if named else []
    variables = {"PATH": f"{environment}/bin:/usr/bin:/bin", "HOME": environment.parent}
    found = json.loads(tf_refit("detect", *flags, "--json", env=variables, code=0).stdout)["python"]["path"]
    assert found.startswith(f"{environment}/bin/")

    cp = f"cp{SERIES.replace('.', '')}"
    wheel = write_wheel(tmp_path, recent_linux_files(), tag=f"{cp}-{cp}-linux_x86_64")
    tested = tf_refit("test", "--wheel", wheel, *flags, "--json", env=variables, code=1)
    [install] = [check for check in json.loads(tested.stdout)["checks"] if check["name"] == "install"]
    assert install["detail"] == f"for {found}"


def test_the_planned_python_comes_first_if_it_is_still_there(environment):
    planned = str(environment / "bin" / "python")
    assert python_for([Version(SERIES)], None, planned).path == planned
    assert python_for([Version(SERIES)], None, f"{planned}-gone").version.release == sys.version_info[:3]


def test_the_windows_launcher_is_asked_for_a_version(tmp_path, monkeypatch):
    answer = json.dumps({"path": "C:/Python34/python.exe", "version": "3.4.4"})
    (tmp_path / "py").write_text(f"#!/bin/sh\n[ \"$1\" = -3.4 ] && echo '{answer}'\n")
    (tmp_path / "py").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert python_for([Version("3.4")], None, None).path == "C:/Python34/python.exe"


@pytest.mark.parametrize(
    ("named", "said"),
    [
        (sys.executable, rf"needs Python 3\.3, and .* is Python {SERIES}"),
        (None, r"needs Python 3\.3, and there is none on PATH"),
        ("no-such-python", "is not a Python that can be run here"),
    ],
)
def test_a_python_that_does_not_fit_is_refused(named, said):
    with pytest.raises(RefitError, match=said):
        python_for([Version("3.3")], named, None)
