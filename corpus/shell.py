"""Reading and running the manual's shell commands."""

import subprocess
from pathlib import Path

from cases import ROOT


def documented_commands(page: str, block: int) -> list[str]:
    """The commands of a shell block of a page in docs, counting blocks from 0."""
    text = (ROOT.parent / "docs" / page).read_text().split("```sh\n")[1 + block].split("```")[0]
    return [line for line in text.replace("\\\n", "").splitlines() if line]


def run(script: str, directory: Path, environment: dict[str, str]) -> subprocess.CompletedProcess[str]:
    shell = ["sh", "-ec", f"exec 2>&1; {script}"]
    return subprocess.run(shell, cwd=directory, env=environment, capture_output=True, text=True, check=False)
