"""Collection from a real sshd that the test starts, with keys and a configuration of its own."""

import getpass
import json
import os
import platform
import subprocess
import sys
from pathlib import Path

import pytest

from sandbox.store import system_program
from support.cli import tf_refit
from support.indexes import free_port, listening


@pytest.fixture
def sshd(tmp_path):
    """Yields the port, and the client's config file."""
    program, port = system_program("sshd", "openssh-server"), free_port()
    for key in ("host", "client"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / key], check=True)
    if os.geteuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)  # Only root's sshd wants it, and the service would make it.
    (tmp_path / ".bash_profile").write_text(
        "echo 'Welcome {to the lab}'\nexport LD_LIBRARY_PATH=/from/the/profile\n"
        f"PATH={Path(sys.executable).parent}:$PATH\n"
    )
    (tmp_path / "sshd_config").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {tmp_path}/host\nAuthorizedKeysFile {tmp_path}/client.pub\n"
        f"PidFile none\nStrictModes no\nUsePAM no\nPasswordAuthentication no\nSetEnv HOME={tmp_path}\n"
    )
    (tmp_path / "known_hosts").write_text(f"lab {(tmp_path / 'host.pub').read_text()}")
    (tmp_path / "ssh_config").write_text(
        f"Host alias\nHostName 127.0.0.1\nPort {port}\n"
        f"Host *\nIdentityFile {tmp_path}/client\nIdentitiesOnly yes\nIdentityAgent none\nHostKeyAlias lab\n"
        f"UserKnownHostsFile {tmp_path}/known_hosts\nStrictHostKeyChecking yes\n"
    )
    with listening([program, "-D", "-e", "-f", tmp_path / "sshd_config"], port, tmp_path / "sshd.log"):
        yield port, tmp_path / "ssh_config"


def fleet(tmp_path, config, hosts, *more, code):
    (tmp_path / "hosts").write_text("\n".join(hosts))
    options = ["--hosts", tmp_path / "hosts", "--ssh-config", config, "--tag", "v2.14.1", "--json"]
    return tf_refit("fleet", *options, *more, code=code)


def test_collects_from_those_that_answer_and_reports_the_rest(sshd, tmp_path):
    port, config = sshd
    alive = ["alias", f"{getpass.getuser()}@127.0.0.1:{port}"]
    dead, locked_out = f"127.0.0.1:{free_port()}", "no-such-user@alias"
    lab = tmp_path / "lab"

    finished = fleet(tmp_path, config, [dead, locked_out, *alive], "--machines", lab, code=1)
    placed = {machine["name"]: machine for machine in json.loads(finished.stdout)["machines"]}
    assert {name for name, machine in placed.items() if machine["outcome"] != "no snapshot"} == set(alive)
    assert "Connection refused" in placed[dead]["problems"][0]["cause"]
    assert "Permission denied" in placed[locked_out]["problems"][0]["cause"]
    snapshot = json.loads((lab / "alias.json").read_text())
    assert snapshot["env"]["LD_LIBRARY_PATH"] == "/from/the/profile"
    assert (snapshot["glibc"], snapshot["python"]["version"]) == (
        platform.libc_ver()[1],
        platform.python_version(),
    )

    again = fleet(tmp_path, config, ["alias"], "--machines", lab, "--remote-python", "/no/python", code=None)
    assert "alias is planned for with its earlier snapshot. The collector did not run" in again.stderr
    assert json.loads((lab / "alias.json").read_text()) == snapshot


def test_a_profile_that_breaks_the_login_shell_is_passed_by(sshd, tmp_path):
    (tmp_path / ".bash_profile").write_text("exit 3\n")
    finished = fleet(tmp_path, sshd[1], ["alias"], "--remote-python", sys.executable, code=None)
    (machine,) = json.loads(finished.stdout)["machines"]
    assert machine["name"] == "alias" and machine["outcome"] != "no snapshot"
