"""The licences of all that a wheel carries, from the conda packages that it came from."""

import json
import sys
from pathlib import Path
from typing import Any

# These are headers, so they are within the programs and in no library.
COMPILED_IN = {"cli11", "indicators", "nlohmann_json"}


def notice_of(package: dict[str, Any], prefix: Path) -> str:
    title = f"{package['name']} {package['version']}: {package.get('license', 'see below')}"
    folder = Path(package.get("extracted_package_dir") or "", "info/licenses")
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    files = files or [prefix / f for f in package["files"] if f.startswith("share/licenses/")]
    if not files and package.get("license") != "blessing":  # SQLite asks for no notice.
        print(f"tensormend: warning: no licence text was found for {title}", file=sys.stderr)
    texts = [path.read_text(encoding="utf-8", errors="replace") for path in files]
    return "\n\n".join([f"{title}\n{'=' * len(title)}", *texts])


def notices(prefix: Path, libraries: list[Path]) -> str:
    carried = {str(library.relative_to(prefix.resolve())) for library in libraries}
    packages = (json.loads(path.read_bytes()) for path in sorted(prefix.glob("conda-meta/*.json")))
    used = (p for p in packages if p["name"] in COMPILED_IN or carried.intersection(p["files"]))
    head = "Tensormend carries conda-forge's builds of these, with their files and symbols renamed."
    return "\n\n\n".join([head, *(notice_of(package, prefix) for package in used)]) + "\n"
