"""Exercises an installed wheel: `probe.py PACKAGE OPTIONS_JSON REPORT`.

It appends one JSON line to REPORT as each check starts and one as it ends, so a crash shows where it was.
"""

import ctypes
import importlib
import json
import os
import re
import sys
import time
import traceback
from functools import partial

MYPY = False
if MYPY:
    from typing import Any, Callable, Dict, List, Optional


class NotRun(Exception):
    pass


def report(**fields: "Any") -> None:
    with open(sys.argv[3], "a") as lines:
        lines.write(json.dumps(fields) + "\n")


def check(name: str, action: "Callable[[], str]", needs_gpu: bool = False) -> bool:
    report(name=name, status="failed", needs_gpu=needs_gpu, detail="")
    started = time.time()
    try:
        status, detail = "passed", action()
    except NotRun as reason:
        status, detail = "not run", str(reason)
    except Exception as error:
        traceback.print_exc()
        lines = [line for line in str(error).splitlines() if line.strip()] or [""]
        causes = [line for line in lines if "Error: " in line] or lines
        status, detail = "failed", "{}: {}".format(type(error).__name__, causes[0][:300])
    report(
        name=name, status=status, needs_gpu=needs_gpu, detail=detail, seconds=round(time.time() - started, 2)
    )
    return status == "passed"


def usable_gpus(options: "Dict[str, Any]") -> "List[str]":
    """Returns the names of the GPUs that the wheel must use. No other is visible."""
    if not options["gpus"]:
        raise NotRun(options["why_no_gpu"])
    return list(options["gpus"])


def import_package(name: str) -> str:
    origin = os.path.realpath(str(importlib.import_module(name).__file__))
    if not os.path.normcase(origin).startswith(os.path.normcase(os.path.realpath(sys.prefix))):
        raise ImportError("{} came from {}, not from the wheel".format(name, origin))
    return "{} on Python {}.{}".format(name, *sys.version_info[:2])


def ask_for(package: "Any", name: str) -> None:
    """Has the package's own binary open a library, since the loader's search depends on who asks."""
    try:
        if hasattr(package, "load_op_library"):
            package.load_op_library(name)
        else:
            package.library.open_library(name.encode())
    except Exception:  # The caller sees what was loaded.
        pass


def file_behind(package: "Any", name: str) -> "Optional[str]":
    """The file that answers TensorFlow's request for this name."""
    if sys.platform == "win32":
        kernel, text = ctypes.WinDLL("kernel32"), ctypes.create_unicode_buffer(32768)
        kernel.LoadLibraryW.restype = ctypes.c_void_p  # From 3.8, CDLL would not search PATH.
        module = kernel.LoadLibraryW(name)
        return (
            text.value
            if module and kernel.GetModuleFileNameW(ctypes.c_void_p(module), text, len(text))
            else None
        )
    ask_for(package, name)
    try:
        handle = ctypes.c_void_p(ctypes.CDLL(name)._handle)
    except OSError:
        return None
    link_map = ctypes.POINTER(ctypes.c_char_p)()  # Its second word is the path.
    ctypes.CDLL("libdl.so.2").dlinfo(handle, 2, ctypes.byref(link_map))
    return os.fsdecode(link_map[1])


def require_same(found: "Optional[str]", built_for: "Optional[str]") -> None:
    if built_for and os.path.exists(built_for) and not (found and os.path.samefile(found, built_for)):
        raise ValueError("{} is installed, and the wheel takes {}".format(built_for, found or "none"))


def libraries(package: "Any", options: "Dict[str, Any]") -> str:
    found = [(name, file_behind(package, name)) for name in options["libraries"]]
    for name, path in found:
        require_same(path, options["built_for"].get(name))
    lines = [os.path.realpath(path) for _, path in found if path]
    absent = [name for name, path in found if not path]
    needed = [name + " was not found" for name in absent if name in options["needed"]]
    others = ", ".join(name for name in absent if name not in options["needed"])
    text = "\n".join(lines + needed + (["only on the machine that built it: " + others] if others else []))
    if needed:
        raise NotRun(text)
    return text


def libdevice(options: "Dict[str, Any]") -> str:
    """XLA looks only once it has a GPU, so this goes through the first places that it would."""
    named = re.findall(r'--xla_gpu_cuda_data_dir=(?:"([^"]*)"|(\S*))', os.environ.get("XLA_FLAGS", ""))
    roots = ["".join(groups) for groups in named[-1:]] + [options["toolkit"]]
    folders = (os.path.join(root, "nvvm", "libdevice") for root in roots if root)
    found = next(filter(os.path.isdir, folders), None)
    require_same(found, options["built_for"].get("libdevice"))
    if not found:
        raise NotRun("not where it was at the build; XLA_FLAGS=--xla_gpu_cuda_data_dir=TOOLKIT names another")
    return found


def rehearsal_versions(package: "Any", options: "Dict[str, Any]") -> str:
    cuda, cudnn = package.library.compiled_cuda_version(), package.library.compiled_cudnn_version()
    compiled = "{}.{}".format(cuda // 1000, cuda % 1000 // 10)
    if compiled != options.get("cuda", compiled):
        raise ValueError("compiled with CUDA {}, not {}".format(compiled, options["cuda"]))
    loaded = package.library.loaded_cudnn_version()
    if not loaded:
        raise OSError("cuDNN was not found")
    if loaded // 100 < cudnn // 100:
        raise ValueError("compiled with cuDNN {}, and the older {} was loaded".format(cudnn, loaded))
    return "compiled with CUDA {} and cuDNN {}; loaded cuDNN {}".format(compiled, cudnn, loaded)


def rehearsal_kernel(package: "Any", options: "Dict[str, Any]") -> str:
    count = len(usable_gpus(options))
    x = [float(value) for value in range(1000)]
    for device in range(count):
        if package.scale_and_add(device, 3.0, x, x) != [4.0 * value for value in x]:
            raise ValueError("GPU {} computed a wrong result".format(device))
    return "right on {} GPU(s)".format(count)


def check_rehearsal(package: "Any", options: "Dict[str, Any]") -> None:
    check("library", partial(rehearsal_versions, package, options))
    check("kernel on GPU", partial(rehearsal_kernel, package, options), needs_gpu=True)


def visible_gpus(arithmetic: "Any", options: "Dict[str, Any]") -> str:
    names, seen = usable_gpus(options), arithmetic.gpu_count()
    if seen < len(names):
        raise RuntimeError("the wheel should use {} GPU(s), and TensorFlow uses {}".format(len(names), seen))
    return "{} GPU(s): {}".format(len(names), ", ".join(names))


def on_device(
    arithmetic: "Any", options: "Dict[str, Any]", operation: str, device: str, left_out: bool
) -> str:
    if device.startswith("GPU"):
        usable_gpus(options)
    if left_out:
        raise NotRun("this wheel has no XLA")
    return str(arithmetic.compare(operation, device))


def check_tensorflow(options: "Dict[str, Any]") -> None:
    arithmetic = importlib.import_module("arithmetic")
    gpus = 0
    if not options.get("for_cpu"):
        sees_all = check("GPUs seen", partial(visible_gpus, arithmetic, options), needs_gpu=True)
        gpus = len(options["gpus"]) if sees_all else 1
    for device in ["CPU:0"] + ["GPU:{}".format(index) for index in range(gpus)]:
        for operation in arithmetic.OPERATIONS:
            # A wheel without XLA is whole, so that check's absence must not count against its GPU test.
            left_out = operation == "XLA" and not (options.get("xla", True) and arithmetic.has_xla())
            action = partial(on_device, arithmetic, options, operation, device, left_out)
            check("{} on {}".format(operation, device), action, device.startswith("GPU") and not left_out)


def main(name: str, options: "Dict[str, Any]") -> None:
    if hasattr(os, "add_dll_directory"):
        for folder in options.get("library_dirs", []):
            os.add_dll_directory(folder)
    if not check("import", partial(import_package, name)):
        return
    if options.get("libraries"):
        check("CUDA libraries", partial(libraries, sys.modules[name], options))
        check("libdevice", partial(libdevice, options))
    if options["rehearsal"]:
        check_rehearsal(sys.modules[name], options)
    else:
        check_tensorflow(options)


if __name__ == "__main__":
    main(sys.argv[1], json.loads(sys.argv[2]))
