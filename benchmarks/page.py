"""Measure each table and chart of docs/benchmarks.md anew, and write them into the page.

The page marks the place of each. It is saved after each, and one that fails stays as it was.
"""

import argparse
import datetime
import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import chart

HERE = Path(__file__).parent
PAGE = HERE.parent / "docs/benchmarks.md"


@dataclass
class Table:
    command: str  # The arguments of benchmarks/run.
    trial: str = ""  # Those that make it short.
    packages: str = ""  # Whose versions matter, beyond those that it prints itself.


TABLES = {
    "libraries": Table("libraries", "nasrnn", "onnxruntime openvino MNN"),
    "speedups": Table("speedups", "squeezenet", "onnxruntime"),
    "plans": Table("plans resnet50 mobilenetv2 vgg19", "", "onnxruntime"),
    "search-times": Table("search-times", "nasrnn", "onnxruntime"),
    "tuned-plans": Table("tuned-plans", "nasrnn --seconds 5", "onnxruntime"),
    "matmuls": Table("tuning matmuls", "--trials 2"),
    "metaschedule": Table("tuning metaschedule", "--trials 2", "apache-tvm"),
    "strategies": Table("tuning strategies", "nasrnn --measurements 12 --seeds 1"),
    "cuda-plans": Table("cuda-plans", "squeezenet"),
    "peers": Table("peers", "squeezenet"),
    "ablation": Table("ablation", "nasrnn", "onnxruntime"),
    "layers": Table("layers", "ssim_window", "onnxruntime"),
    "extract": Table("extract"),
    "real-models": Table("real-models", "minilm", "onnxruntime torch"),
    "scale": Table("scale"),
    "backend-tests": Table("backend-tests", "--only test_conv*", "onnxruntime"),
}


def place_of(name: str) -> re.Pattern[str]:
    return re.compile(rf"(?<=<!-- {name} -->\n).*?(?=<!-- end -->)", re.DOTALL)


def describe_machine() -> str:
    facts = Path("/proc/cpuinfo").read_text()
    name = re.findall(r"model name\s*: (.*)", facts)[0]
    vectors = "AVX-512" if " avx512f" in facts else "AVX2" if " avx2" in facts else "SSE"
    return f"{len(os.sched_getaffinity(0))} cores of {name} ({vectors})"


def describe_versions(binary: Path, packages: list[str]) -> str:
    """A new process reads them, since a benchmark has just installed its packages."""
    script = "import sys, importlib.metadata as m; [print(n, m.version(n)) for n in sys.argv[1:]]"
    commands = [[str(binary), "--version"], [sys.executable, "-c", script, *packages]]
    printed = "".join(subprocess.check_output(command, text=True) for command in commands)
    return ", ".join(printed.splitlines())


def measure(name: str, arguments: argparse.Namespace) -> str | None:
    """The text for a table's place, or None if its benchmark fails."""
    table = TABLES[name]
    words = [*table.command.split(), *(table.trial.split() if arguments.trial else [])]
    if name == "strategies":
        words += ["--plot", str(arguments.output.with_name("tuning.svg"))]
    if name == "extract":
        words += sorted(map(str, arguments.egraphs.glob("*.json")))
    print(f"Measuring {name}", file=sys.stderr)
    run = subprocess.run([arguments.run, *words], stdout=subprocess.PIPE, text=True, check=False)
    if run.returncode != 0:
        print(run.stdout, file=sys.stderr)
        return None
    versions = describe_versions(arguments.binary, table.packages.split())
    kind = "A short trial" if arguments.trial else "Measured"
    origin = f"{kind} on {describe_machine()}, {datetime.date.today()}: {versions}."
    return f"{run.stdout.strip()}\n\n{origin}\n"


def read_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"default: all of {', '.join(TABLES)}")
    parser.add_argument("--binary", type=Path, required=True)
    parser.add_argument("--run", type=Path, default=HERE / "run", help=argparse.SUPPRESS)
    parser.add_argument("--egraphs", type=Path, help="extraction-gym's folder data/tensat")
    parser.add_argument("--output", type=Path, default=PAGE, help="default: the page itself")
    parser.add_argument("--trial", action="store_true", help="a little of each, in minutes")
    arguments = parser.parse_args()
    arguments.names = arguments.names or list(TABLES)
    if unknown := set(arguments.names) - set(TABLES):
        parser.error(f"no such table: {', '.join(sorted(unknown))}")
    if "extract" in arguments.names and not (
        arguments.egraphs and any(arguments.egraphs.glob("*.json"))
    ):
        parser.error("the table extract needs --egraphs, with a folder of .json files")
    if arguments.trial and arguments.output.resolve().parent == PAGE.resolve().parent:
        parser.error("a trial must not replace the figures; give --output in another folder")
    return arguments


def main() -> int:
    arguments = read_arguments()
    output = arguments.output
    output.parent.mkdir(parents=True, exist_ok=True)
    if not output.exists():
        output.write_text(PAGE.read_text())
    if lacking := [n for n in arguments.names if not place_of(n).search(output.read_text())]:
        sys.exit(f"{output} has no place for {', '.join(lacking)}")
    failed = []
    for name in arguments.names:
        if text := measure(name, arguments):
            before, after = place_of(name).split(output.read_text())
            output.write_text(before + text + after)
        else:
            failed.append(name)
    output.with_name("speedups.svg").write_text(chart.draw(output.read_text()))
    print(f"{output} is written. Hold its prose, and the README's figures, against the tables.")
    if failed:
        sys.exit(f"These failed, and stay as they were: {', '.join(failed)}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
