"""Tiny ELF files, PE files, fat binaries and wheels, laid out as the real ones are."""

import base64
import hashlib
import struct
import zipfile

PTX, SASS = 1, 2
BUILD_INFO = "python/platform/build_info.py"
CUDA_CONFIG = "include/external/local_config_cuda/cuda/cuda/cuda_config.h"
SELF_CHECK = "for key in ('msvcp_dll_name', 'nvcuda_dll_name', 'cudart_dll_name', 'cudnn_dll_name'): ...\n"


def fat_binary(sass=(), ptx=(), payload=b"payload!"):
    images = b"".join(
        struct.pack("<HHIQ12xI32x", kind, 0x101, 64, len(payload), architecture) + payload
        for kind, architectures in ((SASS, sass), (PTX, ptx))
        for architecture in architectures
    )
    return struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(images)) + images


def elf(imports=(), *, fatbin=b"", rodata=b"", versions=(), run_path="", machine=62):
    names = [*imports, *versions, run_path, ".rodata", ".nv_fatbin", ".shstrtab"]
    strings = b"\0" + b"".join(name.encode() + b"\0" for name in names)

    def index(name):
        return strings.index(b"\0" + name.encode() + b"\0") + 1

    needs = struct.pack("<HHIII", 1, len(versions), 1, 16, 0)
    needs += b"".join(struct.pack("<IHHII", 0, 0, 2, index(version), 16) for version in versions)
    at_strings = 64 + 2 * 56
    at_needs = at_strings + len(strings)
    tags = [*((1, index(name)) for name in imports), (5, at_strings), (0x6FFFFFFE, at_needs), (0x6FFFFFFF, 1)]
    tags += [(29, index(run_path))] if run_path else []
    dynamic = b"".join(struct.pack("<qQ", *tag) for tag in [*tags, (0, 0)])
    at_rodata = at_needs + len(needs)
    at_fatbin = at_rodata + len(rodata)
    at_dynamic = at_fatbin + len(fatbin)
    at_sections = at_dynamic + len(dynamic)
    sections = bytes(64) + b"".join(
        struct.pack("<IIQQQQIIQQ", index(name), kind, 0, offset, offset, len(content), 0, 0, 1, 0)
        for name, kind, offset, content in [
            (".rodata", 1, at_rodata, rodata),
            (".nv_fatbin", 1, at_fatbin, fatbin),
            (".shstrtab", 3, at_strings, strings),
        ]
    )
    header = b"\x7fELF\2\1\1" + bytes(9)
    header += struct.pack("<HHIQQQIHHHHHH", 3, machine, 1, 0, 64, at_sections, 0, 64, 56, 2, 64, 4, 3)
    header += struct.pack("<II6Q", 1, 4, 0, 0, 0, at_sections, at_sections, 4096)
    header += struct.pack("<II6Q", 2, 4, at_dynamic, at_dynamic, at_dynamic, len(dynamic), len(dynamic), 8)
    return header + strings + needs + rodata + fatbin + dynamic + sections


def pe(imports=(), *, fatbin=b"", rdata=b"", delayed=()):
    start = 0x1000  # Addresses equal offsets in the file.
    at_delayed = start + 20 * (len(imports) + 1)
    at_thunks = at_delayed + 32 * (len(delayed) + 1)
    tail = struct.pack("<QQ", 1 << 63 | 1, 0)  # One function, by ordinal.
    places = {}
    for name in (*imports, *delayed):
        places[name] = at_thunks + len(tail)
        tail += name.encode() + b"\0"
    data = b"".join(struct.pack("<5I", at_thunks, 0, 0, places[name], at_thunks) for name in imports) + bytes(
        20
    )
    data += b"".join(struct.pack("<5I12x", 1, places[name], 0, at_thunks, at_thunks) for name in delayed)
    data += bytes(32) + tail + rdata

    table = body = b""
    for name, content in [(b".rdata", data), *([(b".nv_fatb", fatbin)] if fatbin else [])]:
        padded, at = content + bytes(-len(content) % 0x1000), start + len(body)
        table += struct.pack("<8s4I12xI", name, len(content), at, len(padded), at, 0x40000040)
        body += padded
    directories = [(0, 0)] * 16
    directories[1] = (start, 20 * (len(imports) + 1))
    directories[13] = (at_delayed, 32 * (len(delayed) + 1)) if delayed else (0, 0)
    optional = struct.pack(
        "<H22xQII16xII44xI", 0x20B, 0x180000000, 0x1000, 0x1000, start + len(body), start, 16
    )
    optional += b"".join(struct.pack("<II", *directory) for directory in directories)
    header = b"MZ" + bytes(58) + struct.pack("<I", 64) + b"PE\0\0"
    header += struct.pack("<HH12xHH", 0x8664, len(table) // 40, len(optional), 0x2022) + optional + table
    return header.ljust(start, b"\0") + body


def variables(**values):
    return '"""About the build."""\n' + "".join(f"{key} = {value!r}\n" for key, value in values.items())


def dictionary(**values):
    return f"import collections\n\nbuild_info = collections.OrderedDict({sorted(values.items())})\n"


def cuda_config(**versions):
    return "".join(f'#define TF_{name}_VERSION "{version}"\n' for name, version in versions.items())


def record_line(path, content):
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
    return f"{path},sha256={digest},{len(content)}\n"


def write_wheel(
    directory,
    files,
    *,
    name="tensorflow",
    version="2.14.1",
    tag="cp311-cp311-linux_x86_64",
    package="tensorflow",
    edits=None,
    compression=zipfile.ZIP_DEFLATED,
):
    """`files` and `edits` are relative to the package; RECORD knows nothing of `edits`."""

    def encoded(contents):
        return {
            f"{package}/{path}": content.encode() if isinstance(content, str) else content
            for path, content in contents.items()
        }

    info = f"{name}-{version}.dist-info"
    python, abi, platforms = tag.split("-")
    tags = "".join(f"Tag: {python}-{abi}-{platform}\n" for platform in platforms.split("."))
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    members = encoded(files) | {
        f"{info}/METADATA": f"{metadata}\nVersion: 0\n".encode(),
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\n{tags}".encode(),
    }
    record = "".join(record_line(*member) for member in members.items()) + f"{info}/RECORD,,\n"
    directory.mkdir(parents=True, exist_ok=True)
    wheel = directory / f"{name}-{version}-{tag}.whl"
    with zipfile.ZipFile(wheel, "w", compression) as archive:
        for path, content in (members | encoded(edits or {}) | {f"{info}/RECORD": record}).items():
            archive.writestr(path, content)
    return wheel


def old_windows_wheel(directory, edits=None, **claims):
    """Like the official 1.5.0: DLLs named in variables, and all but the runtime imported."""
    values = {
        "is_cuda_build": True,
        "msvcp_dll_name": "msvcp140.dll",
        "cudart_dll_name": "cudart64_90.dll",
        "cuda_version_number": "9.0",
        "nvcuda_dll_name": "nvcuda.dll",
        "cudnn_dll_name": "cudnn64_7.dll",
        "cudnn_version_number": "7",
    }
    imports = ["KERNEL32.dll", "nvcuda.dll", "cublas64_90.dll", "cudnn64_7.dll", "MSVCP140.dll"]
    files = {
        BUILD_INFO: variables(**values | claims),
        "python/platform/self_check.py": SELF_CHECK,
        "python/_pywrap_tensorflow_internal.pyd": pe(imports, fatbin=fat_binary([35, 52], [52])),
    }
    return write_wheel(
        directory,
        files,
        name="tensorflow_gpu",
        version="1.5.0",
        tag="cp36-cp36m-win_amd64",
        package="tensorflow_gpu-1.5.0.data/purelib/tensorflow",
        edits=edits,
    )


def recent_linux_files(**claims):
    """Like the official 2.14.1: a dictionary, nothing of CUDA imported, kernels outside nvcc's section."""
    values = {
        "cpu_compiler": "/usr/bin/gcc",
        "cuda_compute_capabilities": ["sm_61", "compute_86"],
        "cuda_version": "11.8",
        "cudnn_version": "8",
        "is_cuda_build": True,
        "is_rocm_build": False,
    }
    return {
        "__init__.py": "",
        BUILD_INFO: dictionary(**values | claims),
        CUDA_CONFIG: cuda_config(
            CUDA="11.8", CUDART="11.0", CUBLAS="11", CUSOLVER="11", CUFFT="10", CUSPARSE="11", CUDNN="8"
        ),
        "python/_pywrap_tensorflow_internal.so": elf(
            ["libtensorflow_cc.so.2", "libc.so.6"], versions=["GLIBC_2.9", "GLIBCXX_3.4.9"]
        ),
        "libtensorflow_cc.so.2": elf(
            ["libc.so.6"],
            fatbin=fat_binary([86], [86]),
            rodata=b"odd" + fat_binary([61]),
            versions=["GLIBC_2.17", "GLIBC_PRIVATE", "GLIBCXX_3.4.19"],
            run_path="$ORIGIN/../nvidia/cublas/lib:$ORIGIN/../_solib_local:/opt/cuda/lib64",
        ),
    }
