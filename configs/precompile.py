"""precompile.py TABLE CC1PLUS ARGUMENT...: compiles one C++ file, with its costliest headers precompiled.

Most of TensorFlow's files spend seconds reading the same headers. GCC can load those ready-made, but only at
the top of a file, and it trusts that they are the ones meant. So the file is preprocessed as it is, and again
with a group of its own headers in front. The group is used only if each file then gives the same code, so
that nothing but the order differs. Whatever goes wrong, the file is compiled as Bazel asked.

It starts thousands of times, and so imports little.
"""

import fcntl
import hashlib
import json
import os
import re
import subprocess
import sys
from collections import defaultdict
from contextlib import suppress

LINE_MARKER = re.compile(
    rb'\n[ \t]*# \d+ "([^"\n]*)"( [12]|)[ \d]*(?=\n)'
)  # With 1 or 2, another file follows.
NO_CODE = re.compile(rb"\n *#(define|undef|pragma GCC diagnostic) .*")
FOLDER_OPTIONS = ("-I", "-iquote", "-isystem")
DEPENDENCY_OPTIONS = ("-MD", "-MMD", "-MF", "-MQ", "-MT")
OUTPUT_OPTIONS = ("-o", "-dumpdir", "-dumpbase", "-dumpbase-ext", "-auxbase", "-auxbase-strip")
OTHER_WITH_VALUE = ("-imultiarch", "-imultilib", "-iprefix", "-isysroot", "-idirafter", "--param")
END_OF_GROUP = b"#define TFREFIT_END_OF_GROUP"
MOST_GROUPS_TRIED = 2


class Command:
    """GCC's command for its compiler proper, by what each word is for."""

    def __init__(self, words):
        self.program, self.sources, self.options = words[0], [], []
        self.folders, self.macros, self.forced, self.dependencies, self.outputs = [], [], [], [], []
        places = {
            **dict.fromkeys(FOLDER_OPTIONS, self.folders),
            **dict.fromkeys(DEPENDENCY_OPTIONS, self.dependencies),
            **dict.fromkeys(OUTPUT_OPTIONS, self.outputs),
            **dict.fromkeys(OTHER_WITH_VALUE, self.options),
            "-include": self.forced,
        }
        rest = iter(words[1:])
        for word in rest:
            if word in places:
                places[word] += [word, next(rest)]
            elif word[:2] in ("-D", "-U"):
                self.macros.append(word[:2] + (word[2:] or next(rest)))
            elif word.startswith("-frandom-seed="):
                self.outputs.append(word)
            else:
                (self.options if word.startswith("-") else self.sources).append(word)

    def run(self, *words):
        """What it prints, or CalledProcessError."""
        command = [self.program, *self.options, *self.folders, *words]
        return subprocess.run(command, capture_output=True, check=True)

    def preprocessed(self, *words):
        """With the macros' definitions, which a precompiled header holds too."""
        return self.run("-E", "-dD", *self.macros, *words, *self.forced, *self.sources).stdout


def text_by_file(output):
    """Less the compiler's own headers, which are named by absolute paths and work in any order."""
    parts, texts, current = LINE_MARKER.split(output), defaultdict(list), "<"
    for name, changes_file, text in zip(parts[1::3], parts[2::3], parts[3::3], strict=True):
        if changes_file or current.startswith("<"):
            current = os.path.normpath(name.decode())
        if not current.startswith(("/", "<")):
            texts[current].append(text)
    return {name: b"".join(pieces) for name, pieces in texts.items()}


def is_same_code(one, other):
    if one == other:
        return True
    one, other = NO_CODE.sub(b"", one), NO_CODE.sub(b"", other)
    if one.translate(None, b" \n") == other.translate(None, b" \n"):
        return True
    # A header without a guard may be read more often in one order than in another.
    return {*map(bytes.strip, one.split(b"\n"))} == {*map(bytes.strip, other.split(b"\n"))}


def spelling(header, files, command):
    """How to include the file whose path ends in `header`. None if the source does not include it."""
    path = next((name for name in files if f"/{name}".endswith(f"/{header}")), None)
    if path is None:
        return None
    inside = (path[len(folder) + 1 :] for folder in command.folders[1::2] if path.startswith(f"{folder}/"))
    return min((each for each in inside if each.endswith(header)), key=len, default=path)


def directive(macro):
    name, has_value, value = macro[2:].partition("=")
    return f"#undef {name}\n" if macro.startswith("-U") else f"#define {name} {value if has_value else 1}\n"


def name_of(macro):
    return re.match(r"\w*", macro[2:])[0]


def write(path, text):
    with open(path, "w") as file:
        file.write(text)
    return path


def make_room(store, most_bytes):
    """Removes those that were used longest ago."""
    with os.scandir(store) as entries:
        found = sorted(
            (e.stat().st_mtime, e.stat().st_size, e.path) for e in entries if e.name.endswith(".gch")
        )
    while found and sum(size for _, size, _ in found) > most_bytes:
        os.unlink(found.pop(0)[2])


def precompiled(command, header, text, most_bytes):
    """Makes HEADER.gch, unless an earlier compile has."""
    with open(f"{header}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not os.path.exists(f"{header}.gch"):
            make_room(os.path.dirname(header), most_bytes)
            write(header, text)
            command.run(header, "-o", os.devnull, "--output-pch=" + f"{header}.draft")
            os.rename(f"{header}.draft", f"{header}.gch")
        os.utime(f"{header}.gch")
    return header


def compile_with(includes, command, files, table, scratch):
    """Returns False if these lines at the top would change what some file gives."""
    front = write(scratch, f"{includes}{END_OF_GROUP.decode()}\n")
    output = command.preprocessed(*command.forced, "-include", front)
    reordered = text_by_file(output)
    if reordered.keys() != files.keys():
        return False
    if not all(is_same_code(files[n], reordered[n]) for n in files):
        return False
    # The macros of the command line differ from target to target. Those that the result no longer names
    # have done their work, and so one result serves many targets.
    group = output[
        output.rindex(b'"<command-line>"', 0, output.index(front.encode())) : output.index(END_OF_GROUP)
    ]
    group = group.replace(front.encode(), b"")
    named = [macro for macro in command.macros if name_of(macro).encode() in group]
    others = [macro for macro in command.macros if macro not in named]
    options = [option for option in command.options if not option.startswith(("-W", "-ftemplate-depth"))]
    macros = sorted({name_of(macro): directive(macro) for macro in named}.values())
    key = hashlib.sha256(json.dumps([command.program, options, macros]).encode() + group).hexdigest()
    forced = "".join(f'#include "{name}"\n' for name in command.forced[1::2])
    undone = "".join(f"#undef {name_of(macro)}\n" for macro in others)
    text = "".join(map(directive, command.macros)) + forced + includes + undone
    header = precompiled(command, f"{os.path.dirname(scratch)}/{key[:16]}.h", text, table["most_gib"] << 30)
    after = write(scratch, "".join(map(directive, others)))
    finished = command.run(
        "-Werror=invalid-pch", "-include", header, "-include", after, *command.sources, *command.outputs
    )
    sys.stdout.buffer.write(finished.stdout)
    sys.stderr.buffer.write(finished.stderr)
    return True


def compile_faster(table_file, words):
    """Returns whether it has compiled the file."""
    with open(table_file) as file:
        table = json.load(file)
    command = Command(words)
    if len(command.sources) != 1 or "-E" in words or not re.search(table["sources"], command.sources[0]):
        return False
    output = command.preprocessed(*command.dependencies)  # Bazel gets the file's own list of headers.
    files = text_by_file(output)
    switches = "".join(
        f"#define {name}\n"
        for name, reader in table["switches"].items()
        if 0 <= output.find(f"\n#define {name} ".encode()) < output.find(f'{reader}"'.encode())
    )
    groups = ([spelling(header, files, command) for header in group] for group in table["groups"])
    scratch = f"{os.path.dirname(table_file)}/{os.getpid()}.h"
    try:
        return any(
            compile_with(
                switches + "".join(f'#include "{h}"\n' for h in group), command, files, table, scratch
            )
            for group in [group for group in groups if all(group)][:MOST_GROUPS_TRIED]
        )
    finally:
        with suppress(OSError):
            os.unlink(scratch)


if __name__ == "__main__":
    with suppress(Exception):
        if compile_faster(sys.argv[1], sys.argv[2:]):
            sys.exit()
    os.execv(sys.argv[2], sys.argv[2:])
