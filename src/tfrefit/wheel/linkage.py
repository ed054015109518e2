"""What the OS's loader reads in an ELF or PE file. Both readers seek, and never hold the file."""

from __future__ import annotations

import io
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, BinaryIO

import pefile
from elftools.common.exceptions import ELFError
from elftools.common.utils import struct_parse
from elftools.elf.elffile import ELFFile

from tfrefit.core.files import MIB
from tfrefit.machine.model import OperatingSystem
from tfrefit.wheel.fatbin import SECTION_NAMES
from tfrefit.wheel.package import Malformed

_TABLE_LIMIT = 4096  # Entries in any one table of an ELF file.
_NAME_LIMIT = 4096
_RUN_PATH_LIMIT = 4 * MIB  # Bazel repeats each directory hundreds of times.
_ARCHITECTURES = {
    "EM_X86_64": "x86_64",
    "EM_AARCH64": "aarch64",
    "EM_PPC64": "ppc64le",
    "IMAGE_FILE_MACHINE_AMD64": "x86_64",
    "IMAGE_FILE_MACHINE_ARM64": "aarch64",
}


@dataclass(frozen=True)
class Linkage:
    os: OperatingSystem
    arch: str
    imports: tuple[str, ...]  # In the loader's order.
    delayed: tuple[str, ...] = ()  # PE: loaded at the first call.
    run_paths: tuple[str, ...] = ()
    symbol_versions: tuple[str, ...] = ()  # "GLIBC_2.17", "GLIBCXX_3.4.19"
    gpu_sections: tuple[tuple[int, int], ...] = ()  # Start and end in the file.
    soname: str = ""
    has_runpath: bool = False  # DT_RUNPATH, which shuts out the RPATH of the interpreter.


def read_linkage(stream: BinaryIO) -> Linkage:
    stream.seek(0)
    magic = stream.read(4)
    size = stream.seek(0, io.SEEK_END)
    try:
        if magic == b"\x7fELF":
            return _Elf(stream, size).linkage()
        if magic.startswith(b"MZ"):
            return _pe_linkage(stream, size)
    # Both libraries let ordinary exceptions out on some damage.
    except (ELFError, pefile.PEFormatError, struct.error, ValueError, LookupError, OverflowError) as error:
        kind = "PE" if magic.startswith(b"MZ") else "ELF"
        raise Malformed(f"its {kind} headers are cut short or malformed ({error})") from error
    raise Malformed("it is neither an ELF nor a PE file")


def _name(raw: bytes) -> str:
    name = raw.decode(errors="replace")
    if not name.isprintable():
        raise Malformed(f"it names the library {name[:80]!r}")
    return name


class _Elf:
    """Uses pyelftools's records alone: its section objects parse megabytes of hash tables when made."""

    def __init__(self, stream: BinaryIO, size: int) -> None:
        self._stream, self._size = stream, size
        self._file = ELFFile(stream)
        self._structs = self._file.structs
        self._segments = self._table(self._structs.Elf_Phdr, self._file["e_phoff"], self._file["e_phnum"])
        for segment in self._segments:
            self._require(segment.p_offset + segment.p_filesz, "a segment")

    def _require(self, end: int, subject: str) -> None:
        if end > self._size:
            raise Malformed(f"{subject} of this ELF file lies past its end, so it was cut short")

    def _record(self, layout: Any, offset: int) -> Any:
        self._require(offset + layout.sizeof(), "a table")
        return struct_parse(layout, self._stream, offset)

    def _table(self, layout: Any, offset: int, count: int) -> list[Any]:
        if count > _TABLE_LIMIT:
            raise Malformed(f"a table of this ELF file has more than the limit of {_TABLE_LIMIT} entries")
        return [self._record(layout, offset + index * layout.sizeof()) for index in range(count)]

    def _string(self, offset: int, limit: int = _NAME_LIMIT) -> str:
        self._require(offset + 1, "a name")
        for size in (256, limit):
            self._stream.seek(offset)
            raw, ended, _ = self._stream.read(size).partition(b"\0")
            if ended:
                return _name(raw)
        raise Malformed("a name in this ELF file has no end")

    def _offset(self, address: int) -> int:
        for segment in self._segments:
            if segment.p_type == "PT_LOAD" and 0 <= address - segment.p_vaddr < segment.p_filesz:
                return int(address - segment.p_vaddr + segment.p_offset)
        raise Malformed("the dynamic section of this ELF file points outside its segments")

    def _tags(self) -> Iterator[tuple[str, int]]:
        layout = self._structs.Elf_Dyn
        dynamic = next((segment for segment in self._segments if segment.p_type == "PT_DYNAMIC"), None)
        if dynamic is None:
            raise Malformed("this ELF file has no dynamic section, so it cannot be loaded")
        for entry in self._table(layout, dynamic.p_offset, dynamic.p_filesz // layout.sizeof()):
            if entry.d_tag == "DT_NULL":
                return
            yield entry.d_tag, entry.d_val

    def _version_names(self, offset: int, libraries: int) -> Iterator[int]:
        for _ in range(min(libraries, 256)):
            library = self._record(self._structs.Elf_Verneed, offset)
            place = offset + library.vn_aux
            for _ in range(min(library.vn_cnt, 256)):
                version = self._record(self._structs.Elf_Vernaux, place)
                yield version.vna_name
                place += version.vna_next
            offset += library.vn_next

    def _gpu_sections(self) -> Iterator[tuple[int, int]]:
        sections = self._table(self._structs.Elf_Shdr, self._file["e_shoff"], self._file["e_shnum"])
        for section in sections:
            if section.sh_type == "SHT_PROGBITS":
                self._require(section.sh_offset + section.sh_size, "a section")
                if (
                    self._string(sections[self._file["e_shstrndx"]].sh_offset + section.sh_name)
                    in SECTION_NAMES
                ):
                    yield section.sh_offset, section.sh_offset + section.sh_size

    def linkage(self) -> Linkage:
        tags = list(self._tags())
        values = dict(tags)
        strings = self._offset(values["DT_STRTAB"])
        versions = set()
        if "DT_VERNEED" in values:
            versions = set(self._version_names(self._offset(values["DT_VERNEED"]), values["DT_VERNEEDNUM"]))
        needed = [value for tag, value in tags if tag == "DT_NEEDED"]
        paths = values.get("DT_RUNPATH", values.get("DT_RPATH"))
        run_path = self._string(strings + paths, _RUN_PATH_LIMIT) if paths else ""
        own = values.get("DT_SONAME", 0)
        # In file order, since going back in a deflate stream is slow.
        names = {index: self._string(strings + index) for index in sorted({*needed, *versions, own})}
        machine = str(self._file["e_machine"])
        return Linkage(
            "linux",
            _ARCHITECTURES.get(machine, machine),
            tuple(names[index] for index in needed),
            run_paths=tuple(dict.fromkeys(filter(None, run_path.split(":")))),
            symbol_versions=tuple(sorted({names[index] for index in versions})),
            gpu_sections=tuple(self._gpu_sections()),
            soname=names[own],
            has_runpath="DT_RUNPATH" in values,
        )


class _Sliceable:
    """pefile wants the whole file as bytes, but only ever slices it."""

    def __init__(self, stream: BinaryIO, size: int) -> None:
        self._stream, self._size = stream, size

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, part: slice) -> bytes:
        start, stop, _ = part.indices(self._size)
        self._stream.seek(start)
        # It asks for the rest of a section to read a record at its start.
        return self._stream.read(max(0, min(stop - start, MIB)))


def _pe_linkage(stream: BinaryIO, size: int) -> Linkage:
    image = pefile.PE(data=_Sliceable(stream, size), fast_load=True)
    if len(image.sections) < image.FILE_HEADER.NumberOfSections or any(
        section.PointerToRawData + section.SizeOfRawData > size for section in image.sections
    ):
        raise Malformed("a section of this PE file is malformed or lies past its end, so it was cut short")

    def libraries(table: str) -> tuple[str, ...]:
        index = pefile.DIRECTORY_ENTRY[f"IMAGE_DIRECTORY_ENTRY_{table}"]
        if not any(entry.VirtualAddress for entry in image.OPTIONAL_HEADER.DATA_DIRECTORY[index : index + 1]):
            return ()
        warnings = len(image.get_warnings())
        image.parse_data_directories([index], import_dllnames_only=True)
        names = tuple(_name(entry.dll) for entry in getattr(image, f"DIRECTORY_ENTRY_{table}", ()))
        if "*invalid*" in names or (not names and len(image.get_warnings()) > warnings):
            raise Malformed("the import table of this PE file is malformed")
        return names

    machine = str(pefile.MACHINE_TYPE.get(image.FILE_HEADER.Machine, "unknown"))
    return Linkage(
        "windows",
        _ARCHITECTURES.get(machine, machine),
        libraries("IMPORT"),
        delayed=libraries("DELAY_IMPORT"),
        gpu_sections=tuple(
            (part.PointerToRawData, part.PointerToRawData + min(part.SizeOfRawData, part.Misc_VirtualSize))
            for part in image.sections
            if part.Name.rstrip(b"\0").decode(errors="replace") in SECTION_NAMES
        ),
    )
