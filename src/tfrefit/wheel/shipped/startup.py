"""Added by tf-refit: lets TensorFlow find the CUDA libraries that this wheel was built for.

On Linux the wheel's binaries search LINKS. This module fills a private folder with links to the libraries,
and opens it under that name. The system's loader then loads each one when TensorFlow asks for it.
"""

import ctypes
import glob
import os
import re
import stat
import struct
import sys

MYPY = False
if MYPY:
    from typing import Any, Dict, List, Optional, Tuple

DATA_FLAG = "--xla_gpu_cuda_data_dir="
# What XLA reads or runs in that folder.
XLA_FILES = ("nvvm/libdevice", "nvvm/libdevice/*", "bin", "bin/ptxas*", "bin/nvlink*", "bin/fatbinary*")
DESCRIPTOR = 1001  # Programs seldom get this far, and the usual limit is 1024.
LINKS = "/proc/self/fd/{}".format(DESCRIPTOR)
# NVIDIA's libraries search $ORIGIN/../../../lib and the like, which must not lead out into /tmp.
NESTING = "/".join(["_"] * 8)
PREFIX = "tf-refit-links-"
SITE = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))


class Trust:
    """Trusts root, this account, and whoever can change the given files of the program anyway."""

    def __init__(self, program: "List[str]") -> None:
        self.program = program
        self.verdicts = {}  # type: Dict[str, bool]
        if sys.platform != "win32":
            # In a rootless container, root's files have another number.
            files = [os.stat(path) for path in program + ["/"] if os.path.exists(path)]
            self.accounts = {0, os.geteuid()} | {file.st_uid for file in files}
            self.groups = {0} | {file.st_gid for file in files if file.st_mode & stat.S_IWGRP}

    def allows(self, path: str) -> bool:
        """Whether no other account can change what this existing path leads to."""
        if path not in self.verdicts:
            judge = self.is_in_own_folder if sys.platform == "win32" else self.is_protected
            try:
                self.verdicts[path] = judge(path)
            except OSError:
                return False
        return self.verdicts[path]

    def is_in_own_folder(self, path: str) -> bool:
        """By default, every account can write to a folder that was made elsewhere on a Windows drive."""
        roots = [os.environ.get(name) for name in ("PROGRAMFILES", "PROGRAMFILES(X86)", "USERPROFILE")]
        real = os.path.normcase(os.path.realpath(path))
        return any(
            real.startswith(os.path.join(os.path.normcase(os.path.realpath(root)), ""))
            for root in roots + [os.path.dirname(file) for file in self.program]
            if root
        )

    def is_protected(self, path: str) -> bool:
        parent = os.path.dirname(path)
        if parent != path and not self.allows(parent):
            return False
        status = os.lstat(path)
        if status.st_uid not in self.accounts:
            return False
        if stat.S_ISLNK(status.st_mode):
            return self.allows(os.path.join(parent, os.readlink(path)))
        if stat.S_ISDIR(status.st_mode) and status.st_mode & stat.S_ISVTX:
            return True  # As in /tmp, only its owner can replace an entry.
        if status.st_mode & stat.S_IWOTH:
            return False
        return not status.st_mode & stat.S_IWGRP or (self.is_own_group(status.st_gid) and not has_acl(path))

    def is_own_group(self, number: int) -> bool:
        """Many systems give each account a group of its own name, and let that group write."""
        import grp
        import pwd

        if number in self.groups:
            return True
        try:
            group = grp.getgrgid(number)
            return all(pwd.getpwnam(name).pw_uid in self.accounts for name in [group.gr_name] + group.gr_mem)
        except KeyError:
            return False


def has_acl(path: str) -> bool:
    """With an access control list, the group's bits stand for every account that the list names."""
    try:
        return "system.posix_acl_access" in os.listxattr(path)
    except OSError:
        return False


def is_whole(path: str) -> bool:
    """Linux maps a library that was cut short, and kills the process when it reads past the end."""
    if sys.platform == "win32" or not os.path.isfile(path):
        return os.path.isfile(path)
    try:
        with open(path, "rb") as file:
            magic, segments, sections, count, section_count = struct.unpack("<4s28xQQ8xH2xH2x", file.read(64))
            file.seek(segments)
            spans = [struct.unpack("<8xQ16xQ16x", file.read(56)) for _ in range(count)]
            end = max(start + size for start, size in spans + [(sections, 64 * section_count)])
            return bool(magic == b"\x7fELF" and end <= os.fstat(file.fileno()).st_size)
    except (OSError, ValueError, struct.error):
        return False


def load(library: str, mode: int = 0) -> bool:
    try:
        ctypes.CDLL(library, mode)
    except OSError:  # TensorFlow reports it, if it needs that library.
        return False
    return True


def is_loaded(name: str) -> bool:
    if sys.platform == "win32":
        return bool(ctypes.windll.kernel32.GetModuleHandleW(name))
    return load(name, os.RTLD_NOLOAD)


def pip_version(package: str) -> "Tuple[int, ...]":
    """X.Y of a package that is installed beside this one, or nothing."""
    pattern = os.path.join(glob.escape(SITE), package.replace("-", "_") + "-*.dist-info")
    found = (re.search(r"-(\d+)\.(\d+)[^-]*\.dist-info$", path) for path in glob.glob(pattern))
    return max((tuple(map(int, match.groups())) for match in found if match), default=())


def pip_files(source: "Dict[str, Any]", built_with: "Dict[str, str]") -> "List[str]":
    """Other packages, such as PyTorch, need pip's copies, so only a newer one of the build comes first."""
    version = pip_version(source["package"])
    if version[:1] != source["version"][:1]:
        return []
    library = source["library"]
    if version < source["version"] and library in built_with and not is_loaded(library):
        return []
    patterns = (os.path.join(glob.escape(SITE), folder, "lib*.so*") for folder in source["folders"])
    return [path for pattern in patterns for path in sorted(glob.glob(pattern)) if is_whole(path)]


def choose(libraries: "List[str]", pip_sources: "List[Dict[str, Any]]", trust: Trust) -> "Dict[str, str]":
    """The file for each library's name."""
    installed = [path for path in libraries if is_whole(path)]
    chosen = {os.path.basename(path): path for path in installed if trust.allows(path)}
    for source in pip_sources:
        chosen.update((os.path.basename(path), path) for path in pip_files(source, chosen))
    variable = "PATH" if sys.platform == "win32" else "LD_LIBRARY_PATH"
    listed = [folder.strip('"') for folder in os.environ.get(variable, "").split(os.pathsep) if folder]
    for name in set(chosen).union(map(os.path.basename, installed)):
        copy = next(filter(is_whole, (os.path.join(folder, name) for folder in listed)), None)
        if copy:
            chosen[name] = os.path.abspath(copy)
    refused = [path for path in installed if os.path.basename(path) not in chosen]
    if refused and sys.stderr:
        text = "tf-refit: {} is not used, because another account can change it. To use it, add {} to {}.\n"
        sys.stderr.write(text.format(refused[0], os.path.dirname(refused[0]), variable))
    return chosen


def make_links(chosen: "Dict[str, str]", trust: Trust) -> "Optional[str]":
    """The folder is named for its links, so processes share it, and it outlives a parent that forks."""
    digest = int.from_bytes(ascii(sorted(chosen.items())).encode(), "big") % (2**64 - 59)
    for base in filter(None, (os.environ.get("TMPDIR"), "/tmp", "/dev/shm")):
        top = os.path.join(os.path.abspath(base), "{}{}-{:x}".format(PREFIX, os.geteuid(), digest))
        folder = os.path.join(top, NESTING)
        try:
            if not (os.path.isdir(base) and trust.allows(os.path.dirname(top))):
                continue
            os.makedirs(top, 0o700, exist_ok=True)
            status = os.lstat(top)
            if status.st_uid != os.geteuid() or status.st_mode & 0o077:
                continue
            os.makedirs(folder, exist_ok=True)
            for name, path in chosen.items():
                try:
                    os.symlink(path, os.path.join(folder, name))
                except FileExistsError:
                    continue
            return folder
        except OSError:
            continue
    return None


def open_as_links(folder: str) -> bool:
    import fcntl

    opened = os.open(folder, os.O_RDONLY)
    if opened != DESCRIPTOR:
        try:
            copy = fcntl.fcntl(opened, fcntl.F_DUPFD_CLOEXEC, DESCRIPTOR)  # The first free one from there.
        except OSError:
            return False
        finally:
            os.close(opened)
        if copy != DESCRIPTOR:
            os.close(copy)
            return False
    return os.path.isdir(LINKS)


def offer_on_linux(chosen: "Dict[str, str]", trust: Trust) -> "Tuple[Dict[str, str], bool]":
    """Returns the path by which to load each library, and whether the binaries will find them."""
    folder = make_links(chosen, trust)
    if not folder:
        return chosen, False
    return {name: os.path.join(folder, name) for name in chosen}, open_as_links(folder)


def offer_on_windows(chosen: "Dict[str, str]") -> "Tuple[Dict[str, str], bool]":
    """Adds the folders to the end of PATH, since links need a privilege. Returns as offer_on_linux."""
    listed = os.environ.get("PATH", "").split(os.pathsep)
    added = sorted(set(map(os.path.dirname, chosen.values())) - set(listed))
    os.environ["PATH"] = os.pathsep.join(listed + added)
    return chosen, "\\windowsapps\\" not in sys.base_prefix.lower()  # The Store's Python ignores PATH.


def name_libdevice(folders: "List[str]", compiled_in: str, trust: Trust) -> None:
    flags = os.environ.get("XLA_FLAGS", "").strip()
    if DATA_FLAG in flags or (flags and not flags.startswith("-")):  # The latter names a file.
        return
    for folder in (os.path.join(SITE, each) for each in folders):
        used = [path for each in XLA_FILES for path in glob.glob(os.path.join(glob.escape(folder), each))]
        is_there = os.path.isdir(os.path.join(folder, "nvvm", "libdevice"))
        if is_there and all(map(trust.allows, filter(os.path.exists, used))):
            # XLA_FLAGS reaches every child process, so it is set only where the binaries do not know the way.
            if os.path.normpath(folder) != os.path.normpath(compiled_in):
                value = '"{}"'.format(folder.replace("\\", "/")) if " " in folder else folder
                os.environ["XLA_FLAGS"] = "{}{} {}".format(DATA_FLAG, value, flags).strip()
            return


def start(
    libraries: "List[str]",
    at_once: "List[str]",
    pip_sources: "List[Dict[str, Any]]",
    data_dirs: "List[str]",
    compiled_in: str,
) -> None:
    trust = Trust([os.path.abspath(__file__), os.path.realpath(sys.executable or __file__)])
    name_libdevice(data_dirs, compiled_in, trust)
    chosen = choose(libraries, pip_sources, trust)
    if not chosen:
        return
    paths, is_found = offer_on_windows(chosen) if sys.platform == "win32" else offer_on_linux(chosen, trust)
    # A library that is already in the process answers every later request for its name.
    for name in at_once if is_found else map(os.path.basename, libraries):
        if name in paths and not is_loaded(name):
            load(paths[name])
