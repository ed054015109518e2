"""The `configure` task."""

from __future__ import annotations

from invoke.context import Context

from tfrefit.tasks._command import command


@command(
    bazel="a Bazel to use, if the tag accepts its version (default: find or download one)",
    bazel_mirror="URL template for Bazel's releases",
    compiler="host compiler (default: the newest that this nvcc accepts)",
    compute="compute capabilities, like 6.1,8.6 (default: those of the installed GPUs)",
    cpu_flags="CPU extensions, like avx,avx2,fma, or none (default: the usual ones that this CPU has)",
    cuda_compiler="nvcc (default) or clang",
    dry_run="only print .tf_configure.bazelrc; download and write nothing",
    headers="the official wheel of this tag, for pre-flight's headers (default: download it)",
    nccl="use an installed NCCL: a directory or a version",
    no_patches="apply no patches, and only warn of what TensorFlow's source cannot do",
    no_xla="build without XLA",
    offline="build from a bundle that `mirror` made, with no network",
    out="directory for the wheel (default: under TFREFIT_HOME)",
    output_root="directory for Bazel's output, on a local disk (default: under TFREFIT_HOME)",
    patch_dir="directory with patches of your own",
    rehearse="build a small part of the tag, in minutes, to try the toolchain",
    remote_cache="Bazel remote cache, like grpc://host:50051 or http://host:8080",
    remote_executor="Bazel remote execution service, like grpc://host:50051",
    rules="directory with the Bazel rule sets for a rehearsal (default: download the tag's)",
    source_mirror="URL template for TensorFlow's source archives",
    tensorrt="use an installed TensorRT: a directory or a version",
)
def configure(
    c: Context,
    tag: str | None = None,
    source: str | None = None,
    source_mirror: str | None = None,
    snapshot: str | None = None,
    cuda: str | None = None,
    cudnn: str | None = None,
    nccl: str | None = None,
    tensorrt: str | None = None,
    python: str | None = None,
    compiler: str | None = None,
    cuda_compiler: str | None = None,
    compute: str | None = None,
    cpu_flags: str | None = None,
    no_xla: bool = False,
    no_patches: bool = False,
    patch_dir: str | None = None,
    rehearse: bool = False,
    rules: str | None = None,
    headers: str | None = None,
    bazel: str | None = None,
    bazel_mirror: str | None = None,
    output_root: str | None = None,
    remote_cache: str | None = None,
    remote_executor: str | None = None,
    offline: str | None = None,
    out: str | None = None,
    config: str | None = None,
    dry_run: bool = False,
) -> None:
    """Plan a build for the installed toolchain and write .tf_configure.bazelrc.

    Example: tf-refit configure --tag v2.14.1 --compute 6.1,8.6 build test
    """
    flags = {name: value for name, value in locals().items() if isinstance(value, str) and name != "config"}
    switches = {
        "rehearse": rehearse or None,
        "xla": False if no_xla else None,
        "patches": False if no_patches else None,
    }

    from tfrefit.build.workspace import RC_NAME
    from tfrefit.core.console import result
    from tfrefit.core.settings import load_settings
    from tfrefit.pipeline import configure as stage

    settings = load_settings({**flags, **switches}, config)
    result(
        stage.preview(settings).rstrip("\n")
        if dry_run
        else str(stage.configure(settings).workspace / RC_NAME)
    )
