"""Leaves the wheel in wheel_house/, as TensorFlow's rule does."""

def _wheel(context):
    if context.var.get("cuda_wheel") != "true":
        fail("build with --config=cuda_wheel")
    house = context.actions.declare_directory("wheel_house")
    executable = context.file.program
    context.actions.run(
        inputs = context.files.inputs,
        outputs = [house],
        arguments = [file.path for file in context.files.inputs] + [house.path],
        executable = executable,
        use_default_shell_env = True,
    )
    return [DefaultInfo(files = depset([house]))]

wheel = rule(
    implementation = _wheel,
    attrs = {"inputs": attr.label_list(allow_files = True), "program": attr.label(allow_single_file = True)},
)
