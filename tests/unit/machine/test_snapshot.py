import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import machines
from tfrefit.core.errors import RefitError
from tfrefit.core.settings import Settings
from tfrefit.machine.choose import choose
from tfrefit.machine.resolve import resolve
from tfrefit.machine.snapshot import SIZE_LIMIT, load_snapshot, parse_snapshot, save_snapshot


def parsed(text):
    return parse_snapshot('{"format": 1, "os": "linux", ' + text + "}", "x.json")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
def test_as_windows_saves_it(tmp_path, encoding):
    machine = machines.windows(name="büro")
    path = tmp_path / "saved.json"
    path.write_bytes(json.dumps(machine, indent=1, ensure_ascii=False).replace("\n", "\r\n").encode(encoding))
    assert load_snapshot(path) == machines.as_snapshot(machine)


@pytest.mark.parametrize(
    ("written", "clean"),
    [
        ('"glibc": 2.30', '"glibc": "2.30"'),
        ('"glibc": "2.35-0ubuntu3"', '"glibc": "2.35"'),
        ('"driver": 419.30', '"driver": "419.30"'),
        ('"driver": "N/A", "cpus": null', '"arch": "AMD64"'),
        ('" CPUs ": " 16 ", "memoryBytes": 8.0', '"cpus": 16, "memory_bytes": 8'),
        ('"cpu_flags": "SSE4.1, AVX,"', '"cpu_flags": ["sse4_1", "avx"]'),
        ('"gpus": {"Compute-Capability": "sm_61"}', '"gpus": [{"compute_capability": "6.1"}]'),
        ('"gpus": [{"compute_capability": 61}]', '"gpus": [{"compute_capability": 6.1}]'),
        ('"python": {"path": "p", "version": 3.10}', '"python": {"path": "p", "version": "3.10"}'),
    ],
)
def test_other_spellings_mean_the_same(written, clean):
    assert parsed(written) == parsed(clean)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('"gpu": []', "nearest is 'gpus'"),
        ('"evn": {}', "nearest is 'env'"),
        ('"driver_version": "535"', "nearest is 'driver'"),
        ('"gpus": [{"compute_cap": "8.6"}]', "'gpus[0].compute_cap'; the nearest is 'compute_capability'"),
        ('"gpus": [{"compute_capability": "fast"}]', "gpus[0].compute_capability: Expected a compute"),
        ('"os": "windows"', "given twice"),
        ('"cpus": 2, "CPUS": 4', "given twice"),
        ('"cpus": 0', "cpus: Expected `int` >= 1"),
        ('"glibc": "2,35"', "glibc: Expected a version"),
        ('"driver": "r535"', "driver: Expected a version"),
        ('"arch": "sparc"', "arch: Invalid enum value 'sparc'"),
        ('"python": {"path": "/bin/python\\nbuild --x", "version": "3.9"}', "control character"),
        ('"files": {"/a\\u2028b": null}', "control character"),
        ('"files": {"/a": true}', "Expected `str | null`"),
        (
            '"compilers": [{"path": "cc", "kind": "gcc"}]',
            "compilers[0]: Object missing required field `version`",
        ),
        ('"toolkits": []', "not a snapshot"),
        ('"cpus": 2,', "line 1 column"),
        pytest.param('"x": ' + "[" * 20 + "]" * 20, "16 levels", id="nested"),
        pytest.param('"x": ' + "[" * 200_000, "16 levels", id="bottomless"),
        pytest.param('"x": "' + "y" * SIZE_LIMIT + '"', "4 MiB", id="large"),
        pytest.param('"links": {"/a": "' + "/b" * 60 + '"}', "48 levels", id="deep path"),
        pytest.param('"files": ' + json.dumps({f"/{n}/f": None for n in range(2001)}), "2000", id="wide"),
    ],
)
def test_refusals_name_the_cause(text, said):
    with pytest.raises(RefitError) as refusal:
        parsed(text)
    assert said in refusal.value.cause and "x.json" in refusal.value.cause


def test_a_newer_format_asks_for_an_upgrade():
    with pytest.raises(RefitError, match="Upgrade"):
        parse_snapshot('{"os": "plan9", "format": 2}', "x.json")


def test_unknown_keys_survive_saving(tmp_path):
    own = {"room": {"floor": 2.5}, "hostname": "a", "driver_date": "2024"}
    snapshot = machines.as_snapshot(machines.linux(**own))
    save_snapshot(tmp_path / "again.json", snapshot)
    assert load_snapshot(tmp_path / "again.json") == snapshot
    assert own.items() <= json.loads((tmp_path / "again.json").read_text()).items()


def test_only_format_and_os_are_needed(tmp_path):
    (tmp_path / "desk7.json").write_text('{"format": 1, "os": "Windows"}')
    machine = resolve(load_snapshot(tmp_path / "desk7.json"))
    assert (machine.name, machine.os, machine.toolkits, machine.cpu_flags) == ("desk7", "windows", (), None)


PARTS = [
    "", ".", "..", "C:", "usr", "lib", "bin", "include", "12.4", "site-packages", "nvidia", "nvcc", "cuda.h",
    "cudnn.h", "libcudart.so.12", "libcudnn.so.8", "libcudnn.so..", "cudnn64_7.dll", "cudart64_1.dll",
]  # fmt: skip
PATHS = st.lists(st.sampled_from(PARTS), max_size=5).map("/".join)
TEXTS = st.sampled_from([None, "", "#define CUDA_VERSION 0", "#define CUDNN_MAJOR 08", "exec /bin/nvcc"])


@given(
    st.sampled_from(["linux", "windows"]),
    st.lists(st.tuples(PATHS, TEXTS), max_size=25).map(dict),
    st.lists(st.tuples(PATHS, PATHS), max_size=8).map(dict),
    PATHS,
)
def test_no_tangle_of_files_passes_for_a_toolchain(os, files, links, path):
    snapshot = {
        "format": 1,
        "os": os,
        "files": files,
        "links": links,
        "env": {"PATH": path, "CUDA_HOME": path},
    }
    assert choose(machines.as_machine(snapshot), Settings(cudnn=path)).problems
