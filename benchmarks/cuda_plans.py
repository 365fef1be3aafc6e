"""Lower each suite model for the described H100, and any model files with their first feeds.

Nothing runs, so this measures no speed. `compile` validates each plan, has NVRTC compile each
kernel and has cuDNN plan each convolution that it takes.
"""

import re
import struct
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from libraries import row
from plans import compile_plan
from speedups import named_or_whole, read_arguments

H100 = Path(__file__).parents[1] / "runtime/cuda/h100.json"
CUDA_INFO = 0x70000000  # The type of a section, and then two of its attributes.
REGISTERS, FRAME_BYTES = 0x2F, 0x11


def attributes_in(plan: bytes) -> Iterator[tuple[int, int]]:
    """Those of its cubins that give a number for a function."""
    for match in re.finditer(rb"\x7fELF\x02.{13}\xbe\x00", plan, re.DOTALL):
        cubin = memoryview(plan)[match.start() :]
        table, width, count = struct.unpack_from("<40xQ10xHH", cubin)
        for section in range(count):
            kind, at, size = struct.unpack_from("<4xI16xQQ", cubin, table + section * width)
            end = at + size
            while kind == CUDA_INFO and at < end:
                form, name, length = struct.unpack_from("<BBH", cubin, at)
                if form == 4 and length == 8:
                    yield name, struct.unpack_from("<8xI", cubin, at)[0]
                at += 4 + (length if form == 4 else 0)


def kind_of(launch: str) -> str:
    if launch.startswith("library"):
        return "cuDNN" if ", engine " in launch else "cuBLAS"
    return "Kernels"


def main() -> None:
    files = [Path(word) for word in sys.argv[1:] if word.endswith(".onnx")]
    sys.argv = [word for word in sys.argv if not word.endswith(".onnx")]
    arguments = read_arguments(__doc__, [])
    kinds = ["cuDNN", "cuBLAS", "Kernels"]
    print(
        row("Model", "Shapes", *kinds, "Registers", "Stack, bytes"),
        "|---|---|" + "--:|" * 5,
        sep="\n",
    )
    for model in named_or_whole(arguments) + files:
        options = ["--target", "cuda", "--device-description", H100]
        options += ["--input", model.with_suffix(".0.npz")] if model in files else []
        with tempfile.TemporaryDirectory() as folder:
            plan = Path(folder, "model.plan")
            compiler = compile_plan(arguments.binary, model, plan, *options)["libraries"][
                "compiler"
            ]
            shown = subprocess.check_output([arguments.binary, "show", plan], text=True)
            attributes = list(attributes_in(plan.read_bytes()))
        launches = re.findall(
            r"^(?:kernel|library) .*", shown.partition("\nplain ")[0], re.MULTILINE
        )
        counts = Counter(map(kind_of, launches))
        most = [max(n for name, n in attributes if name == own) for own in (REGISTERS, FRAME_BYTES)]
        cells = map(str, [*(counts[kind] for kind in kinds), *most])
        print(row(model.stem, "all" if "other shapes" in shown else "one", *cells), flush=True)
    print(f"\nCompiled with {compiler}.")


if __name__ == "__main__":
    main()
