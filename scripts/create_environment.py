"""Create a conda environment with py-rattler, on a machine with no conda-like tool."""

import argparse
import asyncio
from pathlib import Path

import yaml
from rattler import VirtualPackage, install, solve


def match_spec(dependency: str) -> str:
    """Rattler does not read conda's short form `name=version=build`."""
    parts = dependency.split("=")
    return "{} =={} {}".format(*parts) if len(parts) == 3 and all(parts) else dependency


async def create(description: Path, prefix: Path) -> None:
    environment = yaml.safe_load(description.read_text())
    records = await solve(
        [channel for channel in environment["channels"] if channel != "nodefaults"],
        [match_spec(dependency) for dependency in environment["dependencies"]],
        virtual_packages=VirtualPackage.detect(),
    )
    await install(records, target_prefix=prefix)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("description", type=Path, help="an environment.yml")
    parser.add_argument("prefix", type=Path, help="the folder to create")
    arguments = parser.parse_args()
    asyncio.run(create(arguments.description, arguments.prefix))


if __name__ == "__main__":
    main()
