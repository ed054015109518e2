"""A loopback file server that misbehaves to order, and small TensorFlow-shaped archives for it."""

import hashlib
import io
import re
import subprocess
import tarfile
import threading
from collections import defaultdict
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def source_files(version="2.14.1", suffix=""):
    numbers = zip(("MAJOR", "MINOR", "PATCH"), version.split("."), strict=True)
    header = "".join(f"#define TF_{part}_VERSION {number}\n" for part, number in numbers)
    return {
        "tensorflow/core/public/version.h": f'{header}#define TF_VERSION_SUFFIX "{suffix}"\n',
        "tensorflow/core/kernels/deep.cc": "// a kernel\n",
        ".bazelversion": "6.1.0\n",
        "WORKSPACE": "",
    }


def write_tree(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


def commit_all(root):
    """Makes the directory a git repository, and returns its one commit."""
    git = ["git", "-C", root, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for step in (["init", "-q"], ["add", "."], ["commit", "-qm", "Start"]):
        subprocess.run([*git, *step], check=True)
    return subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()


def read_tree(root):
    return {path.relative_to(root).as_posix(): path.read_text() for path in root.rglob("*") if path.is_file()}


def tar_bytes(files, top="top/", compression="gz"):
    """A value is a file's text, or the fields of a TarInfo."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode=f"w:{compression}") as archive:
        for name, value in files.items():
            entry, data = tarfile.TarInfo(top + name), value.encode() if isinstance(value, str) else b""
            for field, setting in ({"size": len(data)} if isinstance(value, str) else value).items():
                setattr(entry, field, setting)
            archive.addfile(entry, io.BytesIO(data))
    return packed.getvalue()


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def _answer(self, status, body=b"", headers=(), sent=None):
        self.send_response(status)
        for name, value in ({"Content-Length": str(len(body))} | dict(headers)).items():
            if value is not None:
                self.send_header(name, value)
        self.end_headers()
        with suppress(OSError):
            self.wfile.write(body[:sent])

    def do_GET(self):
        path, server = urlsplit(self.path).path, self.server
        server.requests.append((self.path, self.headers))
        fault = server.faults[path].pop(0) if server.faults[path] else {}
        if "status" in fault or path not in server.files:
            return self._answer(fault.get("status", 404), headers=fault.get("headers", {}))
        body = server.files[path]
        headers = {"ETag": f'"{sha256(body)}"'} | fault.get("headers", {})
        asked = re.fullmatch(r"bytes=(\d+)-", self.headers["Range"] or "")
        if not asked or fault.get("ignore_range") or self.headers["If-Range"] not in (None, headers["ETag"]):
            self._answer(200, body, headers, fault.get("drop_after"))
        elif (start := int(asked[1])) >= len(body):
            self._answer(416)
        else:
            span = {"Content-Range": f"bytes {start}-{len(body) - 1}/{len(body)}"}
            self._answer(206, body[start:], span | headers, fault.get("drop_after"))
        if "stall" in fault:
            fault["stall"].wait(30)
        return None


class FileServer(ThreadingHTTPServer):
    """`faults[path]` lists what goes wrong with the next requests for it, one dictionary each."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files, self.faults, self.requests = {}, defaultdict(list), []

    def offer(self, path, body, *faults):
        self.files[path], self.faults[path] = body, list(faults)
        return self.url + path

    def header(self, name):
        return [headers[name] for _, headers in self.requests]


@contextmanager
def file_server():
    with FileServer() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
