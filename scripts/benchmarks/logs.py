"""`explain` on a 500 MB log beside a 50 MB one: time should grow in step, and memory not at all."""

from pathlib import Path

from benchmarks.timing import TF_REFIT, Cost, Row, cost_of

WARNING = """\
INFO: From Compiling tensorflow/core/kernels/op_{n}.cc:
In file included from ./tensorflow/core/platform/errors.h:{n},
                 from ./tensorflow/core/framework/op_kernel.h:24,
                 from tensorflow/core/kernels/op_{n}.cc:18:
./tensorflow/core/framework/tensor.h: In member function 'void tensorflow::Op{n}::Compute(Context*)':
./tensorflow/core/framework/tensor.h:{n}:21: \x1b[01;35mwarning:\x1b[m comparison of integer expressions \
of different signedness: 'int' and 'size_t' [-Wsign-compare]
  {n} |   for (int i = 0; i < dims.size(); ++i) {{
      |                   ~~^~~~~~~~~~~~~
[{n} / 31,207] Compiling tensorflow/core/kernels/op_{n}.cc; 41s local ... (16 actions running)
"""
ERROR = "tensorflow/core/kernels/op_{n}.cc:{n}:7: error: 'Op{n}' was not declared in this scope\n"
FAILURE = "gcc: fatal error: Killed signal terminated program cc1plus\n"


def _cost(scratch: Path, megabytes: int, filler: str = WARNING) -> Cost:
    log = scratch / "build.log"
    with log.open("wb") as stream:
        n = 0
        while stream.tell() < megabytes * 1_000_000:
            stream.write(filler.format(n=n).encode())
            n += 1
        stream.write(FAILURE.encode())
    try:
        return cost_of([TF_REFIT, "explain", "--log", log])  # Exits with 0 only if it finds the failure.
    finally:
        log.unlink()


def measure(scratch: Path) -> list[Row]:
    small, large = _cost(scratch, 50), _cost(scratch, 500)
    met = large.seconds <= 12 * small.seconds and large.megabytes <= 1.2 * small.megabytes
    errors = _cost(scratch, 50, ERROR)
    in_step = errors.seconds <= 5 * small.seconds
    return [
        Row("`explain`, 500 MB log", large, "50 MB log", small, "linear time, flat memory", met),
        Row("`explain`, 50 MB of errors", errors, "50 MB of warnings", small, "at most 5 times", in_step),
    ]
