import pytest

from support.graphs import BIN, ROOT, Action, compiling, graph_of, linking, packing


@pytest.mark.parametrize("new", [False, True])
def test_the_steps_are_those_that_the_target_needs_each_once(new):
    header = Action("//tensorflow:header", "Genrule", f"{BIN}/tensorflow/made.h")
    kernel = compiling("tensorflow/core/kernels/relu.cu.cc", header.output)
    theirs = compiling("external/zlib/inflate.c", label="@zlib//:zlib")
    unlinked = compiling("tensorflow/core/unused.cc")
    link = linking("libtensorflow.so", kernel, theirs)
    graph = graph_of(packing(link), link, kernel, kernel, header, theirs, unlinked, new=new)

    assert sorted((step.file, step.kind.name, step.label) for step in graph.steps) == [
        ("inflate.c", "C", "@zlib//:zlib"),
        ("libtensorflow.so", "link", "//tensorflow:libtensorflow.so"),
        ("made.h", "other", "//tensorflow:header"),
        ("relu.cu.cc", "GPU kernel", "//tensorflow/core/kernels:relu"),
    ]
    needs = {
        step.file: {each.file for place, each in enumerate(graph.steps) if bits >> place & 1}
        for step, bits in zip(graph.steps, graph.closures, strict=True)
    }
    assert needs["relu.cu.cc"] == {"relu.cu.cc", "made.h"} and len(needs["libtensorflow.so"]) == 4


def test_nccls_small_kernels_and_the_generated_ones_are_priced_apart():
    nccl = compiling(f"{BIN}/external/nccl_archive/src/sum_i32.cu.cc", label="@nccl_archive//:device_lib")
    generated = Action("//tensorflow/core/kernels/mlir_generated:abs", "compile", f"{BIN}/abs_f32_kernel.o")
    steps = graph_of(packing(nccl, generated), nccl, generated).steps
    assert {step.kind.name for step in steps} == {"NCCL kernel", "generated GPU kernel"}


def test_a_compile_waits_for_the_headers_of_its_target_in_its_own_configuration():
    tools = "bazel-out/k8-opt-exec/bin"
    header = Action("//tensorflow:header", "Genrule", f"{BIN}/tensorflow/made.h")
    own, for_tool = compiling("tensorflow/a.cc"), compiling("tensorflow/a.cc", folder=tools)
    shown = Action(own.label, "TfrefitHeaders", f"{BIN}/tensorflow/a.tfrefit-headers", (header.output,))
    graph = graph_of(packing(own, for_tool), own, for_tool, header, shown, new=True)
    sizes = {step.output: bits.bit_count() for step, bits in zip(graph.steps, graph.closures, strict=True)}
    assert sizes == {header.output: 1, own.output: 2, for_tool.output: 1}


def test_a_chain_deeper_than_pythons_stack_is_read():
    chain = [Action("//a:a", "Genrule", f"{BIN}/{n}", (f"{BIN}/{n - 1}",)) for n in range(3000)]
    assert len(graph_of(packing(chain[-1]), *chain).steps) == 3000


def test_the_last_actions_variables_are_not_mixed_with_an_empty_one_or_other_pairs():
    lines = ["environment_variables {", 'key: "EMPTY"', "}"]
    lines += ["environment_variables {", 'key: "PATH"', 'value: "/a=b: {"', "}"]
    lines += ["execution_info {", 'key: "no-cache"', 'value: "1"', "}"]
    graph = graph_of(Action(ROOT, "Action", f"{BIN}/wheel_house", more=lines), new=True)
    assert graph.root_variables == {"EMPTY": "", "PATH": "/a=b: {"}
