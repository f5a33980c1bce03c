#!/usr/bin/env python3
"""Runs the steps of docs/ci.md, as they are written there, on examples/cmake with the real nvcc and CTest."""

import argparse
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from xml.etree import ElementTree

from cases import ROOT, Toolkit, add_common_options

EXAMPLE = ROOT.parent / "examples/cmake"
MANUAL = ROOT.parent / "docs/ci.md"


def documented_steps() -> list[str]:
    """The commands of the manual's first shell block, of which the last runs CTest."""
    block = MANUAL.read_text().split("```sh\n")[1].split("```")[0]
    return block.replace("\\\n", "").splitlines()


def planted_bug() -> str:
    lines = (EXAMPLE / "series.cuh").read_text().splitlines()
    return next(f"series.cuh:{number}" for number, line in enumerate(lines, 1) if "// <- bug" in line)


def mistake(project: Path, environment: dict[str, str]) -> str | None:
    def run(command: str) -> subprocess.CompletedProcess[str]:
        shell = ["sh", "-ec", f"exec 2>&1; {command}"]
        return subprocess.run(shell, cwd=project, env=environment, capture_output=True, text=True, check=False)

    *preparation, memcheck = documented_steps()
    build = run("\n".join(preparation))
    if build.returncode:
        return f"the build failed:\n{build.stdout}"
    tests = run(memcheck)
    (results,) = project.glob("*/Testing/*/DynamicAnalysis.xml")
    defects = {
        test.findtext("Name"): [(it.get("type"), it.text) for it in test.iter("Defect")]
        for test in ElementTree.parse(results).findall("DynamicAnalysis/Test")
    }
    if defects != {"total": [], "stretch": [("Invalid __global__ read", "1")]}:
        return f"CTest counted {defects}:\n{tests.stdout}"
    if not tests.returncode or not re.search(rf"{planted_bug()}\b", tests.stdout):
        return f"CTest must fail and name {planted_bug()}:\n{tests.stdout}"
    return None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add_common_options(parser)
    args = parser.parse_args()
    environment = Toolkit(args.nvcc, args.cache).users_environment(args.truewarp)
    with tempfile.TemporaryDirectory() as directory:
        problem = mistake(shutil.copytree(EXAMPLE, Path(directory, "series")), environment)
    print(problem or f"ctest -T memcheck fails, counts one defect and names {planted_bug()}")
    return int(problem is not None)


if __name__ == "__main__":
    sys.exit(main())
