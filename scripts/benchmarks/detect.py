"""Detection of a real conda toolchain, beside TensorFlow's script for the same job."""

import sys
from pathlib import Path

from benchmarks.timing import TF_REFIT, Row, cost_of, median_of
from sandbox import parts

RUNS = 7


def measure(scratch: Path) -> list[Row]:
    prefix = parts.cuda()
    detect = [TF_REFIT, "detect", "--cuda", prefix]
    ours = median_of(RUNS, lambda: cost_of(detect, env={"TFREFIT_HOME": scratch}))
    script = [sys.executable, parts.source_tree() / "third_party/gpus/find_cuda_config.py", "cuda", "cudnn"]
    told = {"TF_CUDA_PATHS": f"{prefix},{prefix}/targets/x86_64-linux"}
    peer = median_of(RUNS, lambda: cost_of(script, env=told))
    label = "find_cuda_config.py, CUDA and cuDNN only, told both roots"
    return [Row("detect, the whole machine", ours, label, peer, "under 1 s", ours.seconds < 1)]
