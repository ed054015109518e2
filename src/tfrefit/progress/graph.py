"""Reads `bazel aquery --output=textproto` into the steps that a target needs, and what each step needs."""

from __future__ import annotations

import posixpath
import re
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from graphlib import TopologicalSorter

from tfrefit.progress.steps import Step, kind_of, table

_Fields = Mapping[str, list[str]]
_Node = tuple[str, str]  # An action or a set of files, and its number.
_OBJECT = re.compile(r"(\.pic)?\.(o|obj)$")
_VARIABLES = "environment_variables"
_HEADERS = "TfrefitHeaders"  # See configs/headers.bzl.
_SOURCE_SUFFIXES = (".cc", ".c", ".cpp", ".cxx", ".cu", ".S", ".s", ".asm", ".C")


@dataclass(frozen=True)
class Graph:
    steps: tuple[Step, ...]
    closures: tuple[int, ...]  # For each step, one bit for itself and for each step that it needs.
    root: str  # The label that was asked for.
    root_output: str  # One of its files, which shows the folder of its configuration.
    root_variables: Mapping[str, str] | None  # Those of its own step, if it has one.


def _messages(lines: Iterable[str]) -> Iterator[tuple[str, _Fields]]:
    """Each top-level message, with the values of its fields. Bazel prints one a line."""
    inside: list[str] = []
    fields: defaultdict[str, list[str]] = defaultdict(list)
    for line in map(str.strip, lines):
        field, is_value, value = line.partition(": ")
        if is_value and len(inside) == 1:
            fields[field].append(value.strip('"'))
        elif is_value and inside[-1:] == [_VARIABLES]:  # A key, and a value unless that is empty.
            fields[_VARIABLES][-1] += value.strip('"') + ("=" if field == "key" else "")
        elif not is_value and line.endswith("{"):
            inside.append(line.partition(" ")[0])
            fields[inside[-1]].append("")
        elif line == "}" and (name := inside.pop()) and not inside:
            yield name, fields
            fields = defaultdict(list)


def _first(fields: _Fields, *names: str) -> str:
    return next((fields[name][0] for name in names if name in fields), "")


def plain_label(label: str) -> str:
    """Bazel's releases differ in how many @ they print."""
    return label.lstrip("@") if label.lstrip("@").startswith("//") else f"@{label.lstrip('@')}"


def configuration_of(output: str) -> tuple[str, ...]:
    """Each configuration has a folder of its own in bazel-out."""
    return tuple(output.split("/")[:2])


class _Reader:
    def __init__(self, lines: Iterable[str]) -> None:
        self.actions: dict[str, _Fields] = {}
        self._sets: dict[str, tuple[list[str], list[str]]] = {}
        self._artifacts: dict[str, tuple[str, str]] = {}
        self._fragments: dict[str, tuple[str, str]] = {}
        self._labels: dict[str, str] = {}
        for name, fields in _messages(lines):
            number = _first(fields, "id")
            if name == "actions":
                self.actions[str(len(self.actions))] = fields
            elif name == "dep_set_of_files":
                self._sets[number] = fields["direct_artifact_ids"], fields["transitive_dep_set_ids"]
            elif name == "artifacts":
                self._artifacts[number] = _first(fields, "exec_path"), _first(fields, "path_fragment_id")
            elif name == "path_fragments":
                self._fragments[number] = _first(fields, "label"), _first(fields, "parent_id")
            elif name == "targets":
                self._labels[number] = plain_label(_first(fields, "label"))
        self.path = cache(self._path)
        # By path: a target that is configured twice alike has its actions twice, and Bazel runs them once.
        self._makers = {
            self.path(output): number
            for number, action in self.actions.items()
            for output in action["output_ids"]
        }
        self._headers = {
            self._configured_target(action): action["input_dep_set_ids"]
            for action in self.actions.values()
            if _first(action, "mnemonic") == _HEADERS
        }

    def _path(self, artifact: str) -> str:
        """Whole in old releases of Bazel, and a chain of names in newer ones."""
        path, fragment = self._artifacts[artifact]
        while fragment:
            name, fragment = self._fragments[fragment]
            path = f"{name}/{path}" if path else name
        return path

    def label(self, action: _Fields) -> str:
        return self._labels.get(_first(action, "target_id"), "//")

    def output(self, action: _Fields) -> str:
        outputs = [self.path(each) for each in (*action["primary_output_id"], *action["output_ids"])]
        return next(filter(_OBJECT.search, outputs), outputs[0] if outputs else "")

    def _configured_target(self, action: _Fields) -> tuple[str, ...]:
        return self.label(action), *configuration_of(self.output(action))

    def needs(self, node: _Node) -> list[_Node]:
        kind, number = node
        if kind == "action":
            action = self.actions[number]
            is_compile = _first(action, "mnemonic") == "CppCompile"
            headers = self._headers.get(self._configured_target(action), ()) if is_compile else ()
            return [("set", each) for each in (*action["input_dep_set_ids"], *headers)]
        files, sets = self._sets[number]
        makers = filter(None, (self._makers.get(self.path(file)) for file in files))
        return [*(("action", maker) for maker in makers), *(("set", each) for each in sets)]

    def source(self, action: _Fields, output: str) -> str | None:
        """An object is named after its source, which is among the nearest inputs."""
        if not _OBJECT.search(output):
            return None
        stem = _OBJECT.sub("", posixpath.basename(output))
        names = tuple(f"/{stem}{suffix}" for suffix in _SOURCE_SUFFIXES)
        pending, seen = deque(action["input_dep_set_ids"]), set()
        while pending:
            files, sets = self._sets[pending.popleft()]
            if found := next((path for path in map(self.path, files) if f"/{path}".endswith(names)), None):
                return found
            pending += (each for each in sets if each not in seen)
            seen.update(sets)
        return None

    def step(self, action: _Fields) -> Step | None:
        mnemonic, label, output = _first(action, "mnemonic"), self.label(action), self.output(action)
        if re.search(table().bookkeeping, mnemonic) or not output:
            return None
        source = self.source(action, output)
        kind = kind_of(mnemonic, source or output, label)
        key, has_variables = _first(action, "action_key")[:12], bool(action[_VARIABLES])
        is_of_aspect = bool(action["aspect_descriptor_ids"])
        return Step(output, source, label, mnemonic, key, kind, has_variables, is_of_aspect)


def _in_order(reader: _Reader, roots: Sequence[_Node]) -> Iterator[tuple[_Node, list[_Node]]]:
    """Only what the roots need: the query also lists libraries that nothing links."""
    needs: dict[_Node, list[_Node]] = {}
    pending = list(roots)
    while pending:
        if (node := pending.pop()) not in needs:
            needs[node] = reader.needs(node)
            pending += needs[node]
    return ((node, needs[node]) for node in TopologicalSorter(needs).static_order())


def read_graph(lines: Iterable[str], root: str) -> Graph:
    reader = _Reader(lines)
    own = {number: action for number, action in reader.actions.items() if reader.label(action) == root}
    steps: list[Step] = []
    closures: list[int] = []
    below: dict[_Node, int] = {}
    variables = None
    for node, needs in _in_order(reader, [("action", number) for number in own]):
        bits = 0
        for each in needs:
            # Most sets add nothing, and then share one number.
            merged = bits | below[each]
            bits = below[each] if merged == below[each] else merged
        if node[0] == "action" and (step := reader.step(action := reader.actions[node[1]])):
            bits |= 1 << len(steps)
            steps.append(step)
            closures.append(bits)
            if step.label == root:
                variables = dict(each.partition("=")[::2] for each in action[_VARIABLES])
        below[node] = bits
    outputs = (reader.output(action) for action in own.values())
    return Graph(tuple(steps), tuple(closures), root, next(outputs, ""), variables)
