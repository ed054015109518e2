"""Each known break is cured where it shows and nowhere else, or is refused."""

import pytest
from packaging.version import Version

from support.downloads import write_tree
from support.machines import linux, windows
from support.plans import options_of, plan, rc, refusal, variables_of
from tfrefit.core.request import Request
from tfrefit.core.versions import within
from tfrefit.dependencies.obtain import with_mirrors
from tfrefit.patching.apply import apply_cures
from tfrefit.patching.catalogue import shipped_cures, shipped_patches
from tfrefit.plan.decide import for_bazel
from tfrefit.plan.model import Verdict

ROOT = "/usr/local/cuda-12.2"
SYSTEM = "/usr/lib/x86_64-linux-gnu"


def modern(cuda="12.5", compiler="gcc 13.3.0", cudnn="9.3.0", **keys):
    return linux(cuda=cuda, cudnn=cudnn, compilers=[compiler], **keys)


def cuda_12_2(compiler="gcc 12.3.0"):
    return modern("12.2", compiler, "8.9.7")


def old(cuda="10.0", compiler="gcc 7.5.0", cudnn="7.6.5", python="3.6.9", **keys):
    return linux(cuda=cuda, cudnn=cudnn, compilers=[compiler], python=python, gpus=["6.1"], **keys)


def cuda_11(cuda="11.8", compiler="gcc 11.4.0", cudnn="8.6.0"):
    return old(cuda, compiler, cudnn, "3.8.10")


def old_windows(cuda="9.0", compiler="msvc 19.0.24215"):
    return windows(cuda=cuda, cudnn="7.6.5", compilers=[compiler], python="3.6.8", gpus=["6.1"])


def with_nccl(machine):
    header = "#define NCCL_MAJOR 2\n#define NCCL_MINOR 18\n#define NCCL_PATCH 3\n"
    machine["files"] |= {f"{ROOT}/include/nccl.h": header, f"{ROOT}/lib64/libnccl.so.2": None}
    machine["links"][f"{ROOT}/lib64/libnccl.so"] = "libnccl.so.2"
    return machine


def with_debians_nccl(machine):
    header = "#define NCCL_MAJOR 2\n#define NCCL_MINOR 2\n#define NCCL_PATCH 13\n"
    machine["files"] |= {"/usr/include/nccl.h": header, f"{SYSTEM}/libnccl.so.2": None}
    machine["links"][f"{SYSTEM}/libnccl.so"] = "libnccl.so.2"
    return machine


def with_tensorrt(major, minor, machine=None):
    machine = machine or cuda_12_2()
    root = machine["links"]["/usr/local/cuda"]
    header = (
        f"#define NV_TENSORRT_MAJOR {major}\n#define NV_TENSORRT_MINOR {minor}\n#define NV_TENSORRT_PATCH 1\n"
    )
    files = {"include/NvInferVersion.h": header, "include/NvInfer.h": None}
    for name in ("nvinfer", "nvinfer_plugin"):
        files[f"lib64/lib{name}.so.{major}"] = None
        machine["links"][f"{root}/lib64/lib{name}.so"] = f"lib{name}.so.{major}"
    machine["files"] |= {f"{root}/{name}": text for name, text in files.items()}
    return machine


def build(machine, tag, **choices):
    return lambda: plan(machine, tag, **choices)


NATIVE = {"bazel_options": ("--copt=-march=native",)}
LLD = {"bazel_options": ("--linkopt=-fuse-ld=lld",)}
CLANG_17, CLANG_19 = cuda_12_2("clang 17.0.6"), modern("12.8", "clang 19.1.7")
CUDA_12_8, CUDA_12_9, CUDA_13 = modern("12.8", cudnn="8.9.7"), modern("12.9", cudnn="8.9.7"), modern("13.0")
GRACE = linux(arch="aarch64", gpus=["9.0"], cpu_flags=[])
WINDOWS_11 = windows(cuda="11.0", cudnn="8.0.2", python="3.8.5", gpus=["7.5"])
# A build that needs it, and the nearest that does not.
CURES = {
    "abseil-limits": (build(cuda_11(), "2.4.4"), build(cuda_11(), "2.5.3")),
    "dependency-limits": (build(cuda_11(), "2.4.4"), build(cuda_11(compiler="gcc 10.5.0"), "2.4.4")),
    "grpc-gettid": (build(old(glibc="2.30"), "2.1.4"), build(old(glibc="2.29"), "2.1.4")),
    "fatbinary-without-bin2c": (build(old("10.2"), "2.0.0"), build(old("10.1"), "2.0.0")),
    "indented-versions": (build(cuda_11(), "2.9.1"), build(cuda_11(), "2.10.0")),
    "nccl-licence-file": (
        build(with_debians_nccl(old("9.2")), "1.9.0", nccl="installed"),
        build(with_debians_nccl(old("9.2")), "1.10.1", nccl="installed"),
    ),
    "eigen-math-functions": (
        build(old("9.1", "gcc 5.4.0", "7.0.5"), "1.4.1"),
        build(old("9.0", "gcc 5.4.0", "7.0.5"), "1.4.1"),
    ),
    "png-without-neon": (build(old(arch="aarch64"), "1.8.0"), build(old(arch="aarch64"), "1.9.0")),
    "clang-variadic-functions": (build(cuda_12_2("clang 16.0.6"), "2.15.0"), build(CLANG_17, "2.15.0")),
    "cub-cuda-headers": (build(cuda_11("10.2", "gcc 7.5.0"), "2.6.0"), build(cuda_11(), "2.6.0")),
    "gemmlowp-scalar": (build(old(), "1.8.0"), build(old(), "1.9.0")),
    "msvc-wrapper": (build(old_windows(), "1.9.0"), build(old_windows(), "1.10.1")),
    "packer-drive-letter": (build(old_windows(), "1.10.1"), build(old_windows(), "1.11.0")),
    "packer-any-msys": (build(old_windows(), "1.10.1"), build(old_windows(), "1.11.0")),
    "sparse-transpose-instances": (build(cuda_11(), "2.13.1"), build(cuda_11(), "2.9.3")),
    "integer-types": (build(modern("12.4", cudnn="8.9.7"), "2.13.1"), build(cuda_12_2(), "2.13.1")),
    "lld-stale-symbols": (build(CLANG_17, "2.15.1", **LLD), build(CLANG_17, "2.15.1")),
    "shared-memory-alignment": (
        build(CLANG_19, "2.20.0", cuda_compiler="nvcc"),
        build(CLANG_19, "2.20.0", cuda_compiler="clang"),
    ),
    "lane-id-builtin": (build(CLANG_19, "2.19.1"), build(CLANG_19, "2.20.0")),
    "padding-vector-size": (build(cuda_12_2(), "2.18.1"), build(modern(), "2.18.1")),
    "convolution-count-down": (build(cuda_12_2("gcc 11.4.0"), "2.19.1"), build(cuda_12_2(), "2.19.1")),
    "ducc-hidden-operator": (build(modern("13.0", "gcc 15.1.0"), "2.21.0"), build(CUDA_13, "2.21.0")),
    "xnnpack-pointer-types": (build(modern("12.8", "gcc 14.2.0"), "2.18.1"), build(CUDA_12_8, "2.18.1")),
    "msvc-math-constants": (build(old_windows("10.1", "msvc 19.29.1"), "2.1.4"), build(old(), "2.1.4")),
    "nccl-prune-outputs": (build(cuda_11(), "2.5.3"), build(cuda_11("11.2", "gcc 9.4.0"), "2.5.3")),
    "cudnn-frontend-switch": (build(cuda_11(cudnn="8.9.7"), "2.13.1"), build(cuda_11(), "2.13.1")),
    "wheel-action-environment": (build(cuda_12_2(), "2.17.1"), build(modern(), "2.20.0")),
    "system-nccl-label": (
        build(with_nccl(cuda_12_2()), "2.15.1", nccl="installed"),
        build(cuda_12_2(), "2.15.1"),
    ),
    "gcc-header-paths": (build(cuda_12_2(), "2.18.1"), build(CLANG_17, "2.18.1")),
    "clang-by-any-name": (build(CLANG_17, "2.18.1"), build(CLANG_17, "2.19.1")),
    "clang-unused-cuda-path": (build(CLANG_17, "2.17.0"), build(cuda_12_2(), "2.17.0")),
    "clang-c23-offsetof": (build(CLANG_19, "2.20.0"), build(CLANG_17, "2.20.0")),
    "cutlass-slice-name": (build(CLANG_19, "2.18.0"), build(CLANG_19, "2.20.0")),
    "xnnpack-avxvnniint8": (build(cuda_12_2(), "2.18.1"), build(modern(), "2.18.1")),
    "xnnpack-avx512fp16": (build(cuda_12_2("gcc 11.4.0"), "2.17.0"), build(cuda_12_2(), "2.17.0")),
    "xnnpack-amx-vnni": (build(cuda_12_2("gcc 9.4.0"), "2.17.0"), build(cuda_12_2("gcc 11.4.0"), "2.17.0")),
    "eigen-avx512fp16": (build(cuda_12_2(), "2.15.0", **NATIVE), build(cuda_12_2(), "2.15.0")),
    "quant-pass-constructor": (build(modern(), "2.19.1"), build(CLANG_17, "2.19.1")),
    "no-destructor-braces": (build(modern(), "2.20.0"), build(CLANG_17, "2.20.0")),
    "tile-assignment-braces": (build(modern(), "2.21.0"), build(modern(), "2.22.0")),
    "xla-without-clang-bitcode": (build(modern(), "2.21.0"), build(modern(), "2.20.0")),
    "toco-unused-sum": (build(modern("13.0", "gcc 15.1.0"), "2.21.0"), build(CUDA_13, "2.21.0")),
    "cupti-header-twice": (build(modern("12.4"), "2.20.0"), build(modern("12.5"), "2.20.0")),
    "cupti-graph-node": (build(modern("12.2", "gcc 12.2.0"), "2.20.0"), build(modern("12.4"), "2.20.0")),
    "cub-volatile-access-later": (build(CUDA_12_8, "2.15.1"), build(CUDA_12_8, "2.20.0")),
    "xla-cub-volatile-access": (build(CUDA_12_8, "2.19.1"), build(modern("12.6"), "2.19.1")),
    "cub-volatile-stores": (build(CUDA_12_9, "2.20.0"), build(CUDA_12_8, "2.20.0")),
    "cub-where-iterator-later": (build(CUDA_12_9, "2.20.0"), build(CUDA_12_9, "2.21.0")),
    "cub-constant-iterator-later": (build(CUDA_12_9, "2.16.2"), build(CUDA_12_8, "2.16.2")),
    "cccl-for-cuda-13": (build(CUDA_13, "2.21.0"), build(CUDA_13, "2.22.0")),
    "nvshmem-for-cuda-13": (build(CUDA_13, "2.21.0"), build(CUDA_12_9, "2.21.0")),
    "ptx-of-later-cuda": (build(modern("13.4", "clang 18.1.8"), "2.22.0"), build(modern("13.1"), "2.21.0")),
    "own-cub-beside-thrust": (build(WINDOWS_11, "2.3.0"), build(WINDOWS_11, "2.4.0")),
    "cudnn-8-headers": (build(WINDOWS_11, "2.3.0"), build(WINDOWS_11, "2.5.0")),
    "abseil-aliased-keys": (build(cuda_11(compiler="gcc 8.5.0"), "2.8.4"), build(cuda_11(), "2.8.4")),
    "graph-dump-before-11-3": (build(cuda_11("11.2", "gcc 9.4.0"), "2.12.1"), build(cuda_11(), "2.12.1")),
    "api-actions-environment": (build(cuda_12_2(), "2.15.0"), build(cuda_12_2(), "2.14.1")),
    "nccl-link-order": (build(modern(), "2.20.0"), build(modern(), "2.19.1")),
    "boringssl-const-memchr": (build(modern(glibc="2.43"), "2.19.0"), build(modern(glibc="2.41"), "2.19.0")),
    "fixed-point-avx512": (
        build(cuda_12_2(), "2.15.0", cpu_flags=("avx512f", "avx512bw")),
        build(cuda_12_2(), "2.15.0"),
    ),
    "dtensor-unqualified-casts": (build(modern(), "2.20.0"), build(CLANG_17, "2.20.0")),
    "pybind11-hidden-functions": (build(modern(), "2.20.0"), build(CLANG_17, "2.20.0")),
    "abseil-neon-in-kernels": (build(GRACE, "2.15.1"), build(cuda_12_2(), "2.15.1")),
    "cortex-a53-erratum": (build(GRACE, "2.17.1"), build(cuda_12_2(), "2.17.1")),
    "h5py-wheel": (build(GRACE, "2.18.1"), build(GRACE, "2.15.1")),
}


@pytest.mark.parametrize("name", CURES)
def test_a_cure_is_chosen_where_its_break_shows(name):
    chosen = [name in {cure.name for cure in recipe().cures} for recipe in CURES[name]]
    assert chosen == [True, False]


def test_no_cure_for_x86_is_listed_on_aarch64():
    names = [cure.name for cure in plan(GRACE | {"compilers": cuda_11()["compilers"]}, "2.19.1").cures]
    assert names and not [name for name in names if "avx" in name]


def test_each_action_that_makes_the_api_gets_the_environment_once(tmp_path):
    file = "tensorflow/python/tools/api/generator2/generate_api.bzl"
    rules = (
        '        run(\n            m = "{output}.",\n        )\n    run(\n        m = "{output}.",\n    )\n'
    )
    cure = shipped_cures()["api-actions-environment"][1]
    write_tree(tmp_path, {file: rules})
    assert [apply_cures(tmp_path, [cure]) for _ in range(2)] == [[cure], []]
    assert (tmp_path / file).read_text().count("use_default_shell_env = True") == 2


def test_h5py_keeps_a_hash_for_the_wheel_that_replaces_it(tmp_path):
    lock = write_tree(tmp_path, {"requirements_lock_3_12.txt": "h5py==3.11.0 \\\n    --hash=sha256:00\n"})
    apply_cures(lock, [shipped_cures()["h5py-wheel"][1]])
    words = (lock / "requirements_lock_3_12.txt").read_text().replace("\\\n", "").split()
    assert words[0] == "h5py==3.12.1" and [len(word.split(":")[1]) for word in words[1:]] == [64, 2]


def test_bazels_from_6_4_get_a_cure_that_earlier_ones_do_not():
    rule = 'outputs = {"kernel": "%{name}_kernel.o"},\n    toolchains = []'
    tree = {"tensorflow/core/kernels/mlir_generated/build_defs.bzl": rule}
    recipe = plan(cuda_12_2(), "2.15.1")
    assert for_bazel(recipe, Request(), Version("6.2.1"), tree.get) == recipe
    assert for_bazel(recipe, Request(), Version("6.5.0"), {}.get) == recipe
    assert (
        for_bazel(recipe, Request(), Version("6.4.0"), tree.get).cures[-1].name == "generated-kernels-linked"
    )
    uncured = for_bazel(recipe, Request(patches=False), Version("6.4.0"), tree.get)
    assert uncured.cures == recipe.cures and "_mlir_ciface_" in uncured.warnings[-1]
    assert not within(Version("6.3.2"), recipe.bazel.accepted)


@pytest.mark.parametrize(
    ("machine", "tag", "is_at_risk"),
    [
        (cuda_12_2("clang 16.0.6"), "2.15.1", False),
        (modern(compiler="gcc 9.4.0"), "2.18.1", True),
        (cuda_11("11.4", "gcc 10.3.0"), "2.10.1", True),
        (cuda_11("11.5", "gcc 10.3.0"), "2.10.1", False),
    ],
)
def test_a_compiler_is_an_open_risk_only_where_no_cure_is_known(machine, tag, is_at_risk):
    assert (plan(machine, tag).verdict is Verdict.AT_RISK) == is_at_risk


def test_the_builds_own_tools_find_a_modules_libraries_with_no_variable_set():
    machine = cuda_12_2()
    machine["env"]["LD_LIBRARY_PATH"] = "/opt/gcc/lib64:/opt/mpc/lib"
    assert "=-rpath --host_linkopt=-Xlinker --host_linkopt=/opt/gcc/lib64:/opt/mpc/lib\n" in rc(
        plan(machine, "2.15.1")
    )


def test_every_cure_says_whether_it_was_seen_read_or_told():
    for name, (_, cure) in shipped_cures().items():
        assert name in shipped_patches() or cure.evidence.startswith(
            ("Ran", "Built", "Analysed", "Read", "Told")
        )


@pytest.mark.parametrize(
    ("refused", "tag", "choices", "words"),
    [
        (with_tensorrt(10, 0), "2.16.1", {"tensorrt": "installed"}, "TensorRT 8.6"),
        (with_tensorrt(9, 3), "2.17.1", {"tensorrt": "installed"}, "TensorRT 8.6"),
        (with_tensorrt(8, 0, cuda_11("11.2", "gcc 9.4.0")), "2.5.0", {"tensorrt": "installed"}, "TensorRT 7"),
        (with_tensorrt(6, 0, old()), "1.14.0", {"tensorrt": "installed"}, "TensorRT 5"),
        (old_windows(), "1.12.0", {"xla": True}, "XLA on Windows"),
        (CUDA_13, "2.20.0", {}, "v2.21.0"),
        (modern("12.8", "clang 21.1.0"), "2.20.0", {}, "clang older than 21"),
        (old("8.0", "gcc 5.4.0"), "1.11.0", {}, "Abseil"),
        (old("9.1", "gcc 6.4.0"), "1.8.0", {}, "std::tuple"),
        (old(compiler="gcc 4.8.5"), "1.15.5", {}, "C++14"),
        (old_windows("10.0"), "1.15.5", {}, "Visual Studio 2015"),
        (old_windows("10.1"), "2.2.3", {}, "Visual Studio 2015"),
    ],
)
def test_what_has_no_cure_is_refused(refused, tag, choices, words):
    assert words in str(refusal(refused, tag, **choices))


def test_gcc_6_is_passed_over_only_for_the_toolkits_that_fail_on_it():
    for cuda, major in (("9.0", 5), ("9.2", 6)):
        machine = linux(
            cuda=cuda, cudnn="7.1.4", compilers=["gcc 6.4.0", "gcc 5.5.0"], python="3.6.9", gpus=["6.1"]
        )
        assert plan(machine, "1.12.3").compiler.version.major == major


def test_an_option_is_no_patch_and_reaches_the_rc():
    recipe = plan(modern(compiler="clang 18.1.8"), "2.20.0", cuda_compiler="clang")
    assert recipe.verdict is Verdict.TESTED
    assert "build --copt=-Wno-error=unused-command-line-argument" in options_of(rc(recipe))


@pytest.mark.parametrize(("tensorrt", "wanted"), [(None, 0), ("installed", 1)])
def test_our_tensorrt_and_capabilities_outrank_those_of_the_trees_clang_config(tensorrt, wanted):
    options = options_of(rc(plan(with_tensorrt(8, 6), "2.17.0", tensorrt=tensorrt)))
    assert f"build --repo_env=TF_NEED_TENSORRT={wanted}" in options
    assert "build --repo_env=TF_CUDA_COMPUTE_CAPABILITIES=compute_86" in options


@pytest.mark.parametrize(("config", "is_given"), [("rbe_linux_cuda_nvcc", False), ("cuda_clang", True)])
def test_repo_env_is_given_only_where_a_config_of_ours_uses_it(config, is_given):
    tree = {".bazelrc": f"build:{config} --repo_env=TF_NEED_TENSORRT=1"}
    assert ("--repo_env" in rc(plan(cuda_12_2(), "1.15.5", tree=tree, force=True))) == is_given


def test_an_installed_nccl_is_loaded_and_not_compiled_again():
    machine = with_nccl(cuda_12_2())
    assert variables_of(rc(plan(machine, "2.21.0", nccl="installed")))["TF_NCCL_USE_STUB"] == "1"
    assert "TF_NCCL_USE_STUB" not in rc(plan(machine, "2.21.0"))


def test_cuda_13_gets_the_first_release_that_takes_it():
    recipe = plan(modern("13.0", cudnn="9.14.0", gpus=["9.0"], python="3.12.3"))
    assert recipe.tag == "v2.21.0" and len(recipe.warnings) == 1 and "CUDA 13.0" in recipe.doubts[0]


def test_the_host_tools_of_old_releases_find_cuda():
    assert "/usr/local/cuda-10.0/lib64" in plan(old(on_path=False), "1.13.2").bazel_env["LD_LIBRARY_PATH"]
    assert not plan(old(), "1.14.0").bazel_env


def test_1_10_is_compiled_against_a_numpy_that_its_wheel_accepts():
    assert [name for name in plan(old(), "1.10.1").build_packages if "numpy" in name] == ["numpy<=1.14.5"]


@pytest.mark.parametrize(
    ("tag", "declared", "broken"),
    [("1.5.0", "'0.5.4'", "0.11.1"), ("1.13.1", "'0.19.0', '0.21.0'", "0.19.1")],
)
def test_a_bazel_that_the_tree_accepts_and_that_fails_on_it_is_not_taken(tag, declared, broken):
    need = plan(old(), tag, tree={"configure.py": f"check_bazel_version({declared})"}).bazel
    assert within(need.preferred, need.accepted) and not within(Version(broken), need.accepted)


def test_1_13_on_windows_leaves_out_only_the_bazel_that_fails_there():
    accepted = plan(old_windows("10.0"), "1.13.1").bazel.accepted
    assert not within(Version("0.19.1"), accepted) and within(Version("0.21.0"), accepted)


def test_the_icu_of_1_12_and_1_13_is_looked_for_where_1_14_has_it():
    archive = "github.com/unicode-org/icu/archive/release-62-1.tar.gz"
    addresses = with_mirrors([f"https://mirror.bazel.build/{archive}", f"https://{archive}"])
    assert f"https://storage.googleapis.com/mirror.tensorflow.org/{archive}" in addresses


def test_releases_that_want_nccl_under_one_root_get_it_through_links():
    recipe = plan(with_debians_nccl(old("9.2")), "1.11.0", nccl="installed")
    assert variables_of(rc(recipe))["NCCL_INSTALL_PATH"] == "/own/links/nccl"
    assert recipe.merges == {"nccl/include": ("/usr/include/nccl*",), "nccl/lib": (f"{SYSTEM}/libnccl*",)}


def test_the_builds_own_import_finds_an_nccl_that_is_off_the_search_path():
    recipe = plan(with_nccl(linux(on_path=False)), "2.15.1", nccl="installed")
    assert variables_of(rc(recipe))["LD_LIBRARY_PATH"] == f"{ROOT}/lib64"


def test_programs_that_link_to_the_driver_get_its_stub():
    linked, lazy = (plan(old(driver=None), tag) for tag in ("1.13.1", "1.14.0"))
    assert linked.links == {"stubs/libcuda.so.1": "/usr/local/cuda-10.0/lib64/stubs/libcuda.so"}
    assert variables_of(rc(linked))["LD_LIBRARY_PATH"].endswith(":/own/links/stubs")
    assert "stubs" not in rc(lazy)


def test_no_clang_is_fetched_for_a_release_that_nobody_has_built_with_one():
    error = refusal(old("9.1", "gcc 7.5.0", "7.0.5"), "1.8.0", fetch_tools=True)
    assert "rejects gcc 7.5.0" in str(error)


def test_gcc_6_builds_releases_before_1_8_at_the_risk_of_a_later_glibc():
    machines = (old("9.1", "gcc 6.4.0", "7.0.5", glibc=glibc) for glibc in ("2.23", "2.26"))
    assert ["floatn.h" in " ".join(plan(each, "1.6.0").doubts) for each in machines] == [False, True]


def test_a_release_is_no_evidence_for_what_came_before_it():
    machine = old_windows("10.1", "msvc 19.22.27905")
    verdicts = [plan(machine, tag).verdict for tag in ("v2.0.0-alpha0", "v2.0.0-rc0", "v2.0.0")]
    assert verdicts == [Verdict.AT_RISK, Verdict.AT_RISK, Verdict.EXPECTED]
