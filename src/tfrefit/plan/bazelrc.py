"""The options that TensorFlow's configure.py would write, worked out with no prompts.

What differs between releases is asked of their traits, which configs/eras.toml defines.
"""

from __future__ import annotations

import posixpath
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass

from tfrefit.core.errors import RefitError
from tfrefit.core.versions import short
from tfrefit.machine.model import Component
from tfrefit.plan import layout
from tfrefit.plan.eras import hermetic_cuda_name
from tfrefit.plan.hardware import cpu_options, ptx_capabilities
from tfrefit.plan.model import Places, Recipe
from tfrefit.plan.paths import SYSTEM_PATH, forward_slashes

_PLAIN_WORD = re.compile(r"[A-Za-z0-9_./:,=+@-]+")
_UNWRITABLE = re.compile(r"[\x00-\x1f\x7f\x85\u2028\u2029\ud800-\udfff]")


def _quoted(text: str) -> str:
    if _UNWRITABLE.search(text):
        raise RefitError(
            f"{text!r} holds a control character or a byte that is not text, which a bazelrc cannot carry.",
            "Rename the directory, or correct the setting.",
        )
    # Bazel takes a backslash as an escape even inside quotes.
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def quote(word: str) -> str:
    """Returns one word of a bazelrc, whatever the text holds."""
    return word if _PLAIN_WORD.fullmatch(word) else _quoted(word)


@dataclass(frozen=True)
class Option:
    """One line of an rc. Nothing in it is quoted yet."""

    words: tuple[str, ...]
    value: str | None = None  # Assigned to the last word.
    command: str = "build"
    comment: str = ""  # For the line above.

    def __str__(self) -> str:
        line = " ".join([self.command, *map(quote, self.words)])
        return line if self.value is None else f"{line}={_quoted(self.value)}"


def _flags(*words: str) -> Option:
    return Option(words)


def _env(name: str, value: object, comment: str = "") -> Option:
    return Option(("--action_env", name), str(value), comment=comment)


def _repo_env(name: str, value: object, comment: str = "") -> Option:
    return Option(("--repo_env", name), str(value), comment=comment)


def _compiler_path(recipe: Recipe) -> str:
    return forward_slashes(recipe.compiler.real_path or recipe.compiler.path, recipe.os)


def _configurations(recipe: Recipe) -> Iterator[Option]:
    traits = recipe.traits
    if not recipe.cuda:
        if "clang-local-config" in traits:
            yield _flags("--config=clang_local")  # Whatever the compiler, this keeps the rules' own away.
        return
    if "win-cuda-config" in traits:
        yield _flags("--config=win-cuda")
    elif recipe.cuda_compiler == "clang":
        yield _flags("--config=cuda_clang")
    else:
        yield _flags("--config=nvcc_clang" if recipe.compiler.kind == "clang" else "--config=cuda")
    if "cuda-wheel-config" in traits:
        yield _flags("--config=cuda_wheel")
    if "clang-local-config" in traits:
        yield _flags("--config=clang_local")
        yield _flags("--crosstool_top=@local_config_cuda//crosstool:toolchain")
    if recipe.tensorrt and "tensorrt-config" in traits:
        yield _flags("--config=tensorrt")


def _python(recipe: Recipe, places: Places) -> Iterator[Option]:
    python, packages = (forward_slashes(path, recipe.os) for path in (places.python, places.site_packages))
    yield _env("PYTHON_BIN_PATH", python)
    yield _env("PYTHON_LIB_PATH", packages)
    yield Option(("--python_path",), python)
    if "python-defines" in recipe.traits:
        yield Option(("--define", "PYTHON_BIN_PATH"), python)
        yield Option(("--define", "PYTHON_LIB_PATH"), packages)
    if "force-python" in recipe.traits:
        yield _flags("--force_python=py3")
        yield _flags("--host_force_python=py3")
    if "hermetic-python" in recipe.traits:
        yield _repo_env("TF_PYTHON_VERSION", short(recipe.python.version))
    if "hermetic-cuda" in recipe.traits:
        yield _repo_env("HERMETIC_PYTHON_VERSION", short(recipe.python.version))


def _capabilities(recipe: Recipe) -> str:
    if "prefixed-capabilities" not in recipe.traits:
        return ",".join(map(str, recipe.capabilities))
    ptx = ptx_capabilities(recipe.capabilities, recipe.traits)
    return ",".join(f"{'compute' if each in ptx else 'sm'}_{each.digits}" for each in recipe.capabilities)


def _full_version(part: Component) -> str:
    return f"{short(part.version)}.{part.version.micro}"


def _library_dir(part: Component, recipe: Recipe) -> str:
    return forward_slashes(layout.library_dir(part), recipe.os)


def _search_path(part: Component, recipe: Recipe) -> str:
    roots = layout.search_roots(part.root, (part.include_dir, _library_dir(part, recipe)), recipe.os)
    return roots[0] if "fixed-layout" in recipe.traits else ",".join(roots)


def _toolkit_roots(recipe: Recipe, places: Places) -> tuple[list[str], str]:
    """Returns the folders in which the rules are to look, and a comment if those are links of ours."""
    if layout.is_linked(recipe.toolkit, recipe.traits, recipe.os):
        comment = f"TensorFlow expects another layout, so it gets links to {_quoted(recipe.toolkit.root)}."
        return [f"{places.links}/cuda"], comment
    return list(layout.toolkit_roots(recipe.toolkit, recipe.os)), ""


def _toolkit_path(recipe: Recipe, roots: list[str]) -> str:
    # The rules look for cuda.h under this list alone, and conda keeps it away from nvcc.
    is_split = recipe.toolkit.layout != "standard" and "fixed-layout" not in recipe.traits
    return ",".join(roots) if is_split else roots[0]


def _hermetic_cuda(recipe: Recipe, cudnn: Component, places: Places) -> Iterator[Option]:
    roots, comment = _toolkit_roots(recipe, places)
    yield _repo_env("HERMETIC_CUDA_VERSION", hermetic_cuda_name(recipe.version, recipe.toolkit.version))
    yield _repo_env("HERMETIC_CUDNN_VERSION", _full_version(cudnn))
    yield _repo_env("HERMETIC_CUDA_COMPUTE_CAPABILITIES", _capabilities(recipe))
    yield _repo_env("LOCAL_CUDA_PATH", _toolkit_path(recipe, roots), comment)
    yield _repo_env("LOCAL_CUDNN_PATH", f"{places.links}/cudnn")
    if recipe.nccl:
        yield _repo_env("LOCAL_NCCL_PATH", f"{places.links}/nccl")
        yield _repo_env("TF_NCCL_USE_STUB", 1)


def _installed_cuda(recipe: Recipe, cudnn: Component, places: Places) -> Iterator[Option]:
    traits, capabilities = recipe.traits, _capabilities(recipe)
    roots, comment = _toolkit_roots(recipe, places)
    if "need-cuda-variable" in traits:
        yield _env("TF_NEED_CUDA", 1)
        yield _env("TF_CUDA_CLANG", int(recipe.cuda_compiler == "clang"))
    yield _env("TF_CUDA_VERSION", short(recipe.toolkit.version))
    yield _env("TF_CUDNN_VERSION", cudnn.version.major)
    if "fixed-layout" not in traits:
        yield _env("TF_CUDA_PATHS", ",".join(roots))
    yield _env("CUDA_TOOLKIT_PATH", _toolkit_path(recipe, roots), comment)
    yield _env("CUDNN_INSTALL_PATH", _search_path(cudnn, recipe))
    yield _env("TF_CUDA_COMPUTE_CAPABILITIES", capabilities)
    if "repo-env" in traits:
        why = "TensorFlow's configurations may set these with --repo_env, which outranks --action_env."
        yield _repo_env("TF_CUDA_COMPUTE_CAPABILITIES", capabilities, why)
        yield _repo_env("TF_NEED_TENSORRT", int(bool(recipe.tensorrt)))
    if "win-cuda-config" in traits:
        yield _env("CUDA_PATH", _toolkit_path(recipe, roots))
        yield _env("CUDA_COMPUTE_CAPABILITIES", capabilities)
        yield _env("NO_WHOLE_ARCHIVE_OPTION", 1)
    yield from _nccl(recipe, places)
    yield from _tensorrt(recipe)


def _nccl(recipe: Recipe, places: Places) -> Iterator[Option]:
    if nccl := recipe.nccl:
        yield _env("TF_NCCL_VERSION", nccl.version.major)
        if "nccl-header-path" in recipe.traits:
            yield _env("NCCL_INSTALL_PATH", _library_dir(nccl, recipe))
            yield _env("NCCL_HDR_PATH", forward_slashes(nccl.include_dir or nccl.root, recipe.os))
        elif "nccl-one-root" in recipe.traits:
            yield _env("NCCL_INSTALL_PATH", f"{places.links}/nccl")
        else:
            yield _env("NCCL_INSTALL_PATH", _search_path(nccl, recipe))
    elif "nccl-1-download" in recipe.traits:
        yield _env("TF_NCCL_VERSION", "1.3")
    elif "nccl-source-if-empty" in recipe.traits:
        yield _env("TF_NCCL_VERSION", "")


def _tensorrt(recipe: Recipe) -> Iterator[Option]:
    if not (tensorrt := recipe.tensorrt):
        return
    if "tensorrt-config" not in recipe.traits:
        yield _env("TF_NEED_TENSORRT", 1)
    if "fixed-layout" in recipe.traits:
        yield _env("TF_TENSORRT_VERSION", _full_version(tensorrt))
        yield _env("TENSORRT_INSTALL_PATH", _library_dir(tensorrt, recipe))
    else:
        yield _env("TF_TENSORRT_VERSION", tensorrt.version.major)
        yield _env("TENSORRT_INSTALL_PATH", _search_path(tensorrt, recipe))


def _compiler(recipe: Recipe) -> Iterator[Option]:
    traits, compiler = recipe.traits, _compiler_path(recipe)
    is_clang, is_hermetic = recipe.compiler.kind == "clang", "hermetic-cuda" in traits
    if not recipe.cuda:
        yield _env("CC", compiler)
    elif is_clang:
        yield _env("CLANG_CUDA_COMPILER_PATH", compiler)
    elif recipe.os == "linux" and not is_hermetic:
        yield _env("GCC_HOST_COMPILER_PATH", compiler)
    if is_clang and "old-upb" in traits and recipe.compiler.version.major >= 16:
        yield _flags("--copt=-Wno-gnu-offsetof-extensions")
    if recipe.os == "linux" and recipe.path_dirs and not is_hermetic and "fixed-layout" not in traits:
        # Or the rules take the linker from /usr/bin, which may not read what a newer assembler writes.
        yield _env("GCC_HOST_COMPILER_PREFIX", recipe.path_dirs[0])
    if is_hermetic:
        yield _repo_env("CC", compiler)
        if recipe.cuda_compiler == "nvcc" and not is_clang:
            yield _repo_env("CLANG_CUDA_COMPILER_PATH", compiler)
            yield _repo_env("CUDA_NVCC", 1)
    if any(tool.static_cxx for tool in recipe.tools):
        # Or our copy of the C++ library would answer for the system's in other packages.
        yield _flags("--linkopt=-Wl,--exclude-libs,libstdc++.a")
    if options := cpu_options(recipe.cpu_flags, recipe.os):
        yield from (Option((f"--copt={one}", f"--host_copt={one}"), command="build:opt") for one in options)
        yield _flags("--config=opt")


def _features(recipe: Recipe) -> Iterator[Option]:
    traits = recipe.traits
    yield _flags(f"--define=with_xla_support={'true' if recipe.xla else 'false'}")
    if "framework-define" in traits and recipe.os == "linux":
        yield _flags("--define", "framework_shared_object=true")
    if "optional-features" in traits:
        names = ["jemalloc", *(f"{part}_support" for part in ("gcp", "hdfs") if part not in recipe.without)]
        yield _flags(*(word for name in names for word in ("--define", f"with_{name}=true")))
    yield from (_flags(f"--config=no{part}") for part in recipe.without if f"without-{part}" in traits)
    if "nccl" in recipe.without and "nccl-stub" in traits:
        yield _repo_env("TF_NCCL_USE_STUB", 1)  # XLA asks for NCCL even so. The stub has none of it compiled.
    if recipe.system_libs:
        yield _env("TF_SYSTEM_LIBS", ",".join(recipe.system_libs))
    if "no-ares-define" in traits:
        yield _flags("--define", "grpc_no_ares=true")


def _both_configurations(*options: str) -> Option:
    return _flags(*(f"--{flag}={option}" for option in options for flag in ("copt", "host_copt")))


def _platform(recipe: Recipe) -> Iterator[Option]:
    traits = recipe.traits
    if "windows-flags" in traits:
        if "framework-define" not in traits:
            yield _flags("--config", "monolithic")
        yield _both_configurations("-w")
        yield _flags("--verbose_failures")
    if "one-configuration" in traits or "windows-one-configuration" in traits:
        yield _flags("--distinct_host_configuration=false")
        if recipe.os == "linux":
            # Or a file that is linked into both a program and a shared library is compiled for each.
            yield _flags("--force_pic")
        if "python-2-tools" in traits:
            yield _flags(
                "--incompatible_py3_is_default=false", "--incompatible_py2_outputs_are_suffixed=false"
            )
    if "windows-short-objects" in traits:
        yield _flags("--experimental_shortened_obj_file_path=true")
    if "windows-lean-headers" in traits:
        yield _both_configurations("-DWIN32_LEAN_AND_MEAN", "-DNOGDI")
    if "windows-huge-functions" in traits and recipe.compiler.version.release >= (19, 24):
        yield _both_configurations("/d2ReducedOptimizeHugeFunctions")
    if "windows-weak-inline" in traits:
        yield _flags("--define=override_eigen_strong_inline=true")
    if "windows-no-py-deps" in traits:
        yield _flags("--define=no_tensorflow_py_deps=true")


def _wheel(recipe: Recipe) -> Iterator[Option]:
    if recipe.packaging.wheel_directory is None:
        return
    yield _repo_env("WHEEL_NAME", "tensorflow")
    if "wheel-type" in recipe.traits:
        yield _repo_env("ML_WHEEL_TYPE", "release")
    if "pywrap-rules" in recipe.traits:
        yield _repo_env("USE_PYWRAP_RULES", 1)


def _variables(recipe: Recipe, places: Places) -> Iterator[Option]:
    if recipe.os == "windows":
        yield from (_env(name, value) for name, value in recipe.bazel_env.items())
        return
    # Never the user's PATH: it is part of every action's cache key.
    own = (places.tools, posixpath.dirname(places.python), *recipe.path_dirs)
    path = dict.fromkeys((*own, *SYSTEM_PATH, posixpath.dirname(_compiler_path(recipe))))
    libraries, has_host_env = layout.library_path(recipe, places), "host-action-env" in recipe.traits
    for name, value in (("PATH", ":".join(path)), ("LD_LIBRARY_PATH", libraries)):
        yield _env(name, value)
        if has_host_env:
            yield Option(("--host_action_env", name), value)
    if libraries and has_host_env:
        # Some rules run the tools that the build compiles with no variables at all.
        yield _flags(*(f"--host_linkopt={word}" for word in ("-Xlinker", "-rpath", "-Xlinker", libraries)))


def _sections(recipe: Recipe, places: Places) -> dict[str, list[Option]]:
    cuda = _hermetic_cuda if "hermetic-cuda" in recipe.traits else _installed_cuda
    short_root = Option((f"--output_user_root={recipe.output_root}",), command="startup")
    return {
        "Windows limits the length of paths.": [short_root] if recipe.output_root else [],
        "Configurations come first, since what follows overrides their defaults.": [*_configurations(recipe)],
        "Python": [*_python(recipe, places)],
        "CUDA and cuDNN": [*cuda(recipe, recipe.cudnn, places)] if recipe.cudnn else [],
        "The compiler": [*_compiler(recipe), *_features(recipe), *_platform(recipe)],
        "The wheel": [*_wheel(recipe)],
        "Fixed here, so that another shell does not start the build again.": [*_variables(recipe, places)],
        "Options that patches add": [_flags(option) for cure in recipe.cures for option in cure.options],
        "Your own": [_flags(option) for option in recipe.bazel_options],
    }


def rc_options(recipe: Recipe, places: Places) -> list[Option]:
    return [option for section in _sections(recipe, places).values() for option in section]


def render_bazelrc(recipe: Recipe, places: Places) -> str:
    lines = ["# Written by tf-refit, which overwrites it. Give options of your own with --bazel-option."]
    for heading, options in _sections(recipe, places).items():
        if options:
            lines += ["", f"# {heading}"]
            lines += [f"# {each.comment}\n{each}" if each.comment else str(each) for each in options]
    return "\n".join([*lines, ""])


def tree_files(recipe: Recipe, places: Places) -> dict[str, str]:
    """Returns the other files that configure.py writes, by their path in the tree."""
    python = shlex.quote(forward_slashes(places.python, recipe.os))
    return {"tools/python_bin_path.sh": f"export PYTHON_BIN_PATH={python}\n"}
