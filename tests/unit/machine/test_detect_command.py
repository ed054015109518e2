import json

from support import machines
from support.cli import tf_refit


def test_a_saved_snapshot_behaves_like_the_machine(tmp_path):
    root = tmp_path / "the lab's cüda"
    made_up = machines.linux(cuda=None, cudnn=None)
    machines.add_cudnn(made_up, "8.9.7", machines.add_cuda(made_up, "12.2.2", str(root)))
    machines.write_to_disk(made_up, root)

    live = tf_refit("detect", "--cuda", root.name, "--save", "saved.json", "--json", cwd=tmp_path, code=0)
    saved = tf_refit(
        "detect", "--cuda", root.name, "--snapshot", "saved.json", "--json", cwd=tmp_path, code=0
    )
    found = json.loads(live.stdout)
    assert (found["format"], found["can_build"], found["chosen"]["cudnn"]["root"]) == (1, True, str(root))
    assert json.loads(saved.stdout) == found


def test_a_partial_toolkit_is_described_and_fails_only_when_named(tmp_path):
    snapshot = machines.save(
        machines.remove(machines.linux(cuda="13.0", gpus=["Tesla T4"]), "cublas"), tmp_path
    )
    shown = tf_refit("detect", "--snapshot", snapshot, code=0).stdout
    assert "lacks         cuBLAS (cublas_api.h, cublas_v2.h, libcublas.so.13)" in shown
    assert "found by      nvcc on PATH" in shown and "capability from its name" in shown
    assert "cannot build" in tf_refit("detect", "--snapshot", snapshot, "--cuda", "13.0", code=1).stdout
