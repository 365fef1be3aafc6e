"""Copies the programs with all their libraries, and makes those libraries private.

They need a newer C++ runtime than many systems have, and a Python process has mostly loaded the
system's already. Two C++ runtimes share a process safely only if no symbol of one binds to the
other. Renaming the file, as auditwheel does, is not enough. So each copy gets three edits, none of
which moves a byte:

- A library's name starts with `tm_` in place of `lib`.
- The C++ runtime's symbol versions get other names, and a reference binds only to its own version.
- Unique symbols, which the loader merges by name alone across a process, become ordinary ones.
"""

import io
import struct
import subprocess
from collections.abc import Iterator
from pathlib import Path

from elftools.elf.elffile import ELFFile
from elftools.elf.hash import ELFHashTable

PROGRAMS = ["tensormend", "tensormend-run"]
SESSION = "libtensormend-session.so"
LOADED_ON_DEMAND = ["libonnxruntime.so.1"]
# A process must have one unwinder, and should have one pool of threads. Both have stable C
# interfaces, so whichever copy is loaded first serves all.
SHARED = {"libgcc_s.so.1", "libgomp.so.1"}
PRIVATE_VERSIONS = {"GLIBCXX_": "TMNDCXX_", "CXXABI_": "TMDABI_"}
UNIQUE, GLOBAL = 10, 1


def private_name(library: str) -> str:
    return library if library in SHARED else f"tm_{library.removeprefix('lib')}"


class Binary:
    """An ELF file in memory, for edits in place."""

    def __init__(self, path: Path) -> None:
        self.data = bytearray(path.read_bytes())
        self.elf = ELFFile(io.BytesIO(self.data))
        self.strings = self.elf.get_section_by_name(".dynstr")
        self.tags = list(self.elf.get_section_by_name(".dynamic").iter_tags())

    def needed(self) -> list[str]:
        return [tag.needed for tag in self.tags if tag["d_tag"] == "DT_NEEDED"]

    def overwrite(self, string: int, text: str) -> None:
        start = self.strings["sh_offset"] + string
        self.data[start : start + len(text)] = text.encode()

    def versions(self) -> Iterator[tuple[str, int, int]]:
        """Each that it needs or defines: the name, its string, and where its hash is."""
        if needs := self.elf.get_section_by_name(".gnu.version_r"):
            place = needs["sh_offset"]
            for file, versions in needs.iter_versions():
                entry = place + file["vn_aux"]
                for version in versions:
                    yield version.name, version["vna_name"], entry
                    entry += version["vna_next"]
                place += file["vn_next"]
        if definitions := self.elf.get_section_by_name(".gnu.version_d"):
            place = definitions["sh_offset"]
            for definition, names in definitions.iter_versions():
                own = next(names)
                yield own.name, own["vda_name"], place + 8
                place += definition["vd_next"]

    def glibc(self) -> tuple[int, ...]:
        names = (name for name, _, _ in self.versions() if name.startswith("GLIBC_2."))
        return max((tuple(map(int, name[6:].split(".")[:2])) for name in names), default=(2, 17))

    def make_private(self, bundled: set[str], search_path: str) -> None:
        for tag in self.tags:
            if tag["d_tag"] not in ("DT_NEEDED", "DT_SONAME", "DT_RPATH", "DT_RUNPATH"):
                continue
            old = self.strings.get_string(tag["d_val"])
            if old in bundled:
                self.overwrite(tag["d_val"], private_name(old))
            elif tag["d_tag"].endswith("PATH") and len(old) >= len(search_path):
                self.overwrite(tag["d_val"], f"{search_path}\0")
        for name, string, place in self.versions():
            for old, new in PRIVATE_VERSIONS.items():
                if name.startswith(old):
                    self.overwrite(string, new)
                    renamed = name.replace(old, new)
                    struct.pack_into("<I", self.data, place, ELFHashTable.elf_hash(renamed))
        symbols = self.elf.get_section_by_name(".dynsym")
        start = symbols["sh_offset"]
        for info in range(start + 4, start + symbols["sh_size"], symbols["sh_entsize"]):
            if self.data[info] >> 4 == UNIQUE:
                self.data[info] = GLOBAL << 4 | self.data[info] & 0xF


def libraries_of(files: list[Path], prefix: Path) -> dict[str, Path]:
    """Those of the environment that the files need, directly or not. The rest are glibc's."""
    found: dict[str, Path] = {}
    pending = LOADED_ON_DEMAND + [name for file in files for name in Binary(file).needed()]
    while pending:
        name = pending.pop()
        if name not in found and (prefix / "lib" / name).exists():
            found[name] = (prefix / "lib" / name).resolve()
            pending += Binary(found[name]).needed()
    return found


def bundle(programs: Path, prefix: Path, folder: Path) -> tuple[list[Path], tuple[int, ...]]:
    """Fills bin/ and lib/ of a folder. Returns the libraries' sources, and the glibc they need."""
    copies = {f"bin/{name}": programs / name for name in PROGRAMS}
    copies[f"lib/{SESSION}"] = programs / SESSION
    libraries = libraries_of(list(copies.values()), prefix)
    copies |= {f"lib/{private_name(name)}": source for name, source in libraries.items()}
    versions = []
    for name, source in copies.items():
        copy = folder / name
        copy.parent.mkdir(exist_ok=True)
        strip = prefix / "bin/x86_64-conda-linux-gnu-strip"
        subprocess.run([strip, "--strip-unneeded", "-o", copy, source], check=True)
        binary = Binary(copy)
        binary.make_private(set(libraries), "$ORIGIN/../lib" if "bin/" in name else "$ORIGIN")
        copy.write_bytes(binary.data)
        versions.append(binary.glibc())
    return list(libraries.values()), max(versions)
