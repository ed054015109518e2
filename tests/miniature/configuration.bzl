"""Reads the variables that TensorFlow's repository rules read, in the old and the hermetic spelling."""

_SPELLINGS = {
    "NEED_CUDA": ["TF_NEED_CUDA"],
    "CUDA": ["LOCAL_CUDA_PATH", "CUDA_TOOLKIT_PATH"],
    "CUDA_VERSION": ["HERMETIC_CUDA_VERSION", "TF_CUDA_VERSION"],
    "CUDNN_VERSION": ["HERMETIC_CUDNN_VERSION", "TF_CUDNN_VERSION"],
    "CAPABILITIES": ["HERMETIC_CUDA_COMPUTE_CAPABILITIES", "TF_CUDA_COMPUTE_CAPABILITIES"],
    "COMPILER": ["CC", "GCC_HOST_COMPILER_PATH"],
    "PYTHON_VERSION": ["HERMETIC_PYTHON_VERSION", "TF_PYTHON_VERSION"],
}

def _configuration(context):
    if context.os.environ.get("TF_NEED_TENSORRT") == "1":
        fail("there is no TensorRT")
    lines = []
    for name, spellings in _SPELLINGS.items():
        values = [context.os.environ[spelling] for spelling in spellings if spelling in context.os.environ]
        if not values:
            fail("the rc sets none of %s" % spellings)
        lines.append("export %s='%s'\n" % (name, values[0]))
    context.file("settings.sh", "".join(lines))
    context.file("BUILD", 'exports_files(["settings.sh"])')

configuration = repository_rule(
    implementation = _configuration,
    environ = ["TF_NEED_TENSORRT"] + [spelling for spellings in _SPELLINGS.values() for spelling in spellings],
)
