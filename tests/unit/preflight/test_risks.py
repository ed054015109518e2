import pytest

from support.graphs import compiling, graph_of, linking, packing
from support.preflight import put
from tfrefit.preflight.includes import Includes
from tfrefit.preflight.risks import choose_risks
from tfrefit.preflight.table import table

KERNELS = "tensorflow/core/kernels"


@pytest.fixture
def chosen(tmp_path):
    put(tmp_path, f"{KERNELS}/rnn.h", "#include <cudnn.h>\n")
    put(tmp_path, f"{KERNELS}/gpu77.cu.cc", f'#include "{KERNELS}/rnn.h"\n')
    put(tmp_path, f"{KERNELS}/cpu55.cc", '  #  include "rnn.h"\n')
    put(tmp_path, f"{KERNELS}/cpu66.cc", '#include "grpcpp/channel.h"\n')
    put(tmp_path, f"{KERNELS}/cpu67.cc", '#include <vector>\n#include "tensorflow/core/graph.pb.h"\n')
    put(tmp_path, "tensorflow/python/module.cc", "#include <Python.h>\n")
    own = [compiling(f"{KERNELS}/{name}") for n in range(200) for name in (f"gpu{n}.cu.cc", f"cpu{n}.cc")]
    own.append(module := compiling("tensorflow/python/module.cc"))
    theirs = [compiling(f"external/absl/f{n}.cc", label="@absl//:absl") for n in range(50)]
    huge = [compiling(f"external/llvm/l{n}.cc", label="@llvm//:llvm") for n in range(3000)]
    tool = compiling("tensorflow/tool.cc", folder="bazel-out/host/bin")
    links = [
        linking("generator", module),
        linking("module.so", module),
        linking("all", *own, *theirs, *huge, tool),
    ]
    graph = graph_of(packing(*links), *links, *own, *theirs, *huge, tool)
    return graph, choose_risks(graph, Includes(tmp_path, tmp_path), jobs=8)


def test_what_faces_the_toolchain_is_chosen_for_each_compiler(chosen):
    assert {"gpu77.cu.cc", "cpu55.cc", "module.cc"} <= {step.file for step in chosen[1].wanted}


def test_a_user_of_a_dependencys_header_is_chosen(chosen):
    assert {"cpu66.cc", "cpu67.cc"} & {step.file for step in chosen[1].wanted} == {"cpu66.cc"}


def test_a_program_is_linked_since_a_library_may_leave_symbols_undefined(chosen):
    assert chosen[1].link.file == "generator"


def test_a_cheap_dependency_is_built_whole_and_a_huge_one_is_sampled_within_the_budget(chosen):
    graph, risks = chosen
    labels = [step.label for step in risks.steps]
    assert (labels.count("@absl//:absl"), labels.count("@llvm//:llvm")) == (50, 1)
    seconds = [sum(step.kind.seconds for step in each.steps) for each in (risks, graph)]
    assert seconds[0] <= table().riskiest.share * seconds[1]
    assert "tool.cc" not in {step.file for step in risks.wanted}
