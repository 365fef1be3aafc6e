"""Race the results of onnxslim, onnxsim and Tensormend on the newest ONNX Runtime from PyPI."""

import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from speedups import is_part, judge, read_arguments, run_and_watch

TOOLS = ["onnxslim", "onnxsim", "Tensormend"]


def install_newest(folder: Path) -> None:
    """Installs the peers apart, and makes each later Python process prefer them."""
    pip = [sys.executable, "-m", "pip"]
    options = ["--quiet", "--root-user-action=ignore", "--upgrade", "--target", str(folder)]
    subprocess.run([*pip, "install", *options, "onnxruntime", "onnxslim", "onnxsim"], check=True)
    os.environ["PYTHONPATH"] = str(folder)
    found = sorted(path.stem for path in folder.glob("onnx[rs]*.dist-info"))
    print(", ".join(found), end="\n\n")


def main() -> int:
    arguments = read_arguments(__doc__, [])
    packages = arguments.models.parent / "peers"
    install_newest(packages)
    print(f"| Model | Original, ms | {' | '.join(TOOLS)} |\n|---|--:|--:|--:|--:|")
    speedups: dict[str, list[float]] = {tool: [] for tool in TOOLS}
    for model in (path for path in arguments.paths if not is_part(path)):
        cells = []
        times = []
        with tempfile.TemporaryDirectory(dir=model.parent) as folder:
            for tool in TOOLS:
                output = Path(folder) / f"{tool}.onnx"
                files = [str(model), str(output)]
                if tool == "Tensormend":
                    target = [
                        "--threads",
                        str(arguments.threads),
                        "--ort-library",
                        f"{packages}/onnxruntime",
                    ]
                    run_and_watch(
                        [
                            str(arguments.binary),
                            "optimize",
                            *files,
                            *target,
                            "--cache",
                            folder,
                            "--quiet",
                        ]
                    )
                elif subprocess.run(
                    [sys.executable, "-m", tool, *files], capture_output=True, check=False
                ).returncode:
                    cells.append("fails")
                    continue
                race = judge(model, output, arguments.threads)
                times.append(race["ms"][0])
                speedups[tool].append(race["speedup"])
                cells.append(f"{race['speedup']:.2f}x" if race["agree"] else "DIFFERS")
        print(
            f"| {model.stem} | {statistics.median(times):.1f} | {' | '.join(cells)} |", flush=True
        )
    means = [
        f"{statistics.geometric_mean(found):.2f}x" if found else "" for found in speedups.values()
    ]
    print(f"| Geometric mean | | {' | '.join(means)} |")
    return 0


if __name__ == "__main__":
    sys.exit(main())
