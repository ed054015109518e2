"""Written by tf-refit. Bazel 7's aquery leaves out the headers that a compile waits for, and this shows them.

Each C++ target gets an action that is never run, whose inputs are its headers.
"""

def _headers(target, context):
    parts = [target] + getattr(context.rule.attr, "implementation_deps", [])
    headers = [part[CcInfo].compilation_context.headers for part in parts if CcInfo in part]
    if headers:
        context.actions.run(
            mnemonic = "TfrefitHeaders",
            executable = "false",
            inputs = depset(transitive = headers),
            outputs = [context.actions.declare_file(context.label.name + ".tfrefit-headers")],
        )
    return []

headers = aspect(implementation = _headers, attr_aspects = ["*"], apply_to_generating_rules = True)
