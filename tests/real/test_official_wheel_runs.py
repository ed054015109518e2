"""`test` on the real TensorFlow 2.14.1, whole and damaged."""

import base64
import hashlib
import io
import json
import shutil
import zipfile

from elftools.elf.elffile import ELFFile

from sandbox import parts
from support.cli import tf_refit

LIBRARY = "tensorflow/python/platform/_pywrap_cpu_feature_guard.so"


def checks_of(wheel, code):
    flags = ["--wheel", wheel, "--python", parts.python(), "--json"]
    finished = tf_refit("test", *flags, env={"CUDA_VISIBLE_DEVICES": ""}, code=code)
    return {check["name"]: check for check in json.loads(finished.stdout)["checks"]}


def test_the_official_wheel_passes_on_the_cpu_and_does_not_claim_a_gpu():
    checks = checks_of(parts.official_wheel(), code=0)
    for operation in ("matmul", "convolution", "gradient", "XLA"):
        assert checks[f"{operation} on CPU:0"]["status"] == "passed"
        assert checks[f"{operation} on GPU:0"]["status"] == "not run"
    assert checks["import"]["status"] == checks["RECORD"]["status"] == "passed"


def record_hash(content):
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=")


def test_a_damaged_library_fails_even_where_record_agrees_with_it(tmp_path):
    wheel = shutil.copy(parts.official_wheel(), tmp_path)
    with zipfile.ZipFile(wheel, "a") as archive:
        [record] = [name for name in archive.namelist() if name.endswith(".dist-info/RECORD")]
        whole = archive.read(LIBRARY)
        code = ELFFile(io.BytesIO(whole)).get_section_by_name(".text")
        start, size = code["sh_offset"], code["sh_size"]
        damaged = whole[:start] + b"\xcc" * size + whole[start + size :]
        replaced = {
            LIBRARY: damaged,
            record: archive.read(record).replace(record_hash(whole), record_hash(damaged)),
        }
        for name, content in replaced.items():
            archive.filelist.remove(archive.NameToInfo.pop(name))
            archive.writestr(name, content)
    checks = checks_of(wheel, code=1)
    assert checks["RECORD"]["status"] == "passed"
    assert checks["import"]["status"] == "failed" and "Python died" in checks["import"]["detail"]
    assert not any("CPU:0" in name for name in checks)
