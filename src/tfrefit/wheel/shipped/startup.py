"""Added by tf-refit: loads the CUDA libraries that this wheel was built for, where they are installed.

A library that is already in the process answers every later request for its name. A copy on
LD_LIBRARY_PATH (on Windows, PATH) is taken before the one named here.
"""

import ctypes
import os
import re
import sys

MYPY = False
if MYPY:
    from typing import List, Optional

DATA_FLAG = "--xla_gpu_cuda_data_dir="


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


def family(name: str) -> str:
    """The parts of cuDNN, or of cuBLAS, work only with those of their own release."""
    return re.split("[^a-z]", name)[0]


def load_libraries(libraries: "List[str]") -> None:
    installed = [os.path.split(path) for path in libraries if os.path.isabs(path) and os.path.isfile(path)]
    if not installed:
        return
    # Left to themselves, NVIDIA's libraries would take libstdc++ and zlib from their own folder.
    for name in libraries:
        if not os.path.isabs(name):
            load(os.path.join(os.path.dirname(__file__), name) if name.startswith("./") else name)
    taken = {family(name) for _, name in installed if is_loaded(name)}
    listed = os.environ.get("PATH" if sys.platform == "win32" else "LD_LIBRARY_PATH", "").split(os.pathsep)
    for folder, name in installed:
        if family(name) not in taken:
            copies = (os.path.join(each.strip('"'), name) for each in listed + [folder] if each)
            any(load(os.path.abspath(copy)) for copy in copies if os.path.isfile(copy))


def name_libdevice(folder: str) -> None:
    flags = os.environ.get("XLA_FLAGS", "").strip()
    names_a_file = flags and not flags.startswith("-")
    if os.path.isdir(os.path.join(folder, "nvvm", "libdevice")) and not (names_a_file or DATA_FLAG in flags):
        value = '"{}"'.format(folder.replace("\\", "/")) if " " in folder else folder
        os.environ["XLA_FLAGS"] = "{}{} {}".format(DATA_FLAG, value, flags).strip()


def start(libraries: "List[str]", cuda_data_dir: "Optional[str]") -> None:
    load_libraries(libraries)
    if cuda_data_dir:
        name_libdevice(cuda_data_dir)
