"""Real Bazel's failures to download, against servers on this machine."""

import os
import socket
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from packaging.version import Version

from sandbox import parts
from support.downloads import write_tree
from support.logs import explain_text
from tfrefit.releases import BazelNeed
from tfrefit.source.bazel import obtain_bazel

RULES = """
def _download(context):
    context.download(context.attr.urls, "file", sha256 = "0" * 64)
download = repository_rule(_download, attrs = {"urls": attr.string_list()})

def _copy(context):
    out = context.actions.declare_file("out")
    context.actions.run_shell(inputs = context.files.srcs, outputs = [out], command = "true")
    return DefaultInfo(files = depset([out]))
copy = rule(_copy, attrs = {"srcs": attr.label_list()})
"""
WORKSPACE = 'load("//:rules.bzl", "download")\nlocal_repository(name = "partial", path = "partial")\n'
FILES = {
    "rules.bzl": RULES,
    "BUILD": 'load(":rules.bzl", "copy")\ncopy(name = "copy", srcs = ["@partial//:all_files"])',
    "partial/WORKSPACE": "",
    "partial/BUILD": 'filegroup(name = "all_files", srcs = ["gone.h"], visibility = ["//visibility:public"])',
}


class Mirror(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200 if self.path == "/there" else 404)
        self.send_header("Content-Length", "1")
        self.end_headers()
        self.wfile.write(b"x")

    def do_CONNECT(self):
        self.send_error(407)


@pytest.mark.slow
def test_failed_downloads(tmp_path):
    bazel = obtain_bazel(BazelNeed(Version("6.5.0"), "==6.5.0"), str(parts.bazel()))
    with ThreadingHTTPServer(("127.0.0.1", 0), Mirror) as server, socket.socket() as closed:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        closed.bind(("127.0.0.1", 0))
        base = f"http://127.0.0.1:{server.server_port}"
        urls = {
            "url-gone": [f"{base}/gone"],
            "checksum-mismatch": [f"{base}/gone", f"{base}/there"],  # The first mirror's 404 is a warning.
            "network": [f"http://127.0.0.1:{closed.getsockname()[1]}/file"],
            "proxy": [f"https://localhost:{server.server_port}/file"],
        }
        repositories = (f'download(name = "{kind}", urls = {each!r})\n' for kind, each in urls.items())
        write_tree(tmp_path, {"WORKSPACE": WORKSPACE + "".join(repositories), **FILES})
        variables = {name: value for name, value in os.environ.items() if "proxy" not in name.lower()}
        variables |= {**bazel.env, "https_proxy": base}
        start = [bazel.path, *bazel.startup_options, f"--output_base={tmp_path / 'out'}"]

        def run(*arguments):
            return subprocess.run([*start, *arguments], cwd=tmp_path, env=variables, capture_output=True)

        try:
            logs = [run("query", "--color=yes", "--curses=yes", f"@{kind}//:all").stderr for kind in urls]
            logs.append(run("build", "//:copy").stderr)
        finally:
            run("shutdown")
            server.shutdown()
    assert [explain_text(log.decode()).kind for log in logs] == [*urls, "dependency-lacks-file"]
