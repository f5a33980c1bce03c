#!/usr/bin/env python3
"""Follows the documented ways from source to verdict with the real nvcc, make and CMake."""

import argparse
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from cases import NOT_CHECKED, Toolkit, add_common_options, check

FILES = {
    "fill.cu": """\
__global__ void fill(int* out) { out[threadIdx.x + SHIFT] = 1; }

int main() {
  int* out;
  if (cudaMalloc(&out, 32 * sizeof(int))) return 0;
  fill<<<1, 32>>>(out);
  cudaFree(out);
}
""",
    "Makefile": """\
app: fill.o
\tg++ fill.o -lcudart -o app
fill.o: fill.cu
\tnvcc -DSHIFT=1 -gencode arch=compute_80,code=sm_80 -c fill.cu
""",
    "CMakeLists.txt": """\
cmake_minimum_required(VERSION 3.24)
set(CMAKE_CUDA_ARCHITECTURES 80-real)
project(fill CXX CUDA)
add_executable(app fill.cu)
target_compile_definitions(app PRIVATE SHIFT=1)
""",
}


@dataclass(frozen=True)
class Workflow:
    name: str
    build: str  # a shell command
    check: tuple[str, ...] = ("./app",)
    reason: str = ""  # why it cannot be checked; if empty, the overrun must be found


WORKFLOWS = [
    Workflow("source file", "", ("--nvcc-flags", "-DSHIFT=1", "./fill.cu")),
    Workflow("nvcc", "NVCC_APPEND_FLAGS=-DSHIFT=1 truewarp build nvcc -cudart static fill.cu -o app"),
    Workflow("nvcc -rdc", "truewarp build nvcc -DSHIFT=1 -rdc=true -arch=sm_90 fill.cu -o app"),
    Workflow("make", "truewarp build -- make"),
    Workflow("cmake", "truewarp build -- sh -c 'cmake -B build && cmake --build build'", ("./build/app",)),
    Workflow("static runtime", "nvcc $LINK -DSHIFT=1 fill.cu -o app", reason="statically"),
    Workflow(
        "static child",
        "nvcc $LINK -DSHIFT=1 fill.cu -o static && truewarp build nvcc -DSHIFT=0 fill.cu -o app",
        ("sh", "-c", "./app; ./static; true"),
        reason="statically",
    ),
    Workflow(
        "no PTX",
        "nvcc $LINK -DSHIFT=1 -cudart shared -gencode arch=compute_90,code=sm_90 fill.cu -o app",
        reason="no PTX",
    ),
]


def mistake(workflow: Workflow, truewarp: Path, environment: dict[str, str]) -> str | None:
    with tempfile.TemporaryDirectory() as directory:
        for name, text in FILES.items():
            Path(directory, name).write_text(text)
        command = ["sh", "-c", workflow.build]
        build = subprocess.run(
            command, cwd=directory, env=environment, capture_output=True, text=True, check=False
        )
        if build.returncode:
            return f"the build failed:\n{build.stdout}{build.stderr}"
        verdict = check(truewarp, *workflow.check, environment=environment, directory=directory)
    if workflow.reason:
        is_explained = (
            any(workflow.reason in gap for gap in verdict.gaps) and "truewarp build" in verdict.stderr
        )
        is_right = verdict.status == NOT_CHECKED and is_explained
    else:
        lines = {at["line"] for finding in verdict.findings for at in finding["locations"]}
        is_right = verdict.status == 1 and verdict.alarms() == ["out-of-bounds"] and {1, 5, 6} <= lines
    return None if is_right else f"exit {verdict.status}:\n{verdict.stderr}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add_common_options(parser)
    args = parser.parse_args()

    toolkit = Toolkit(args.nvcc, args.cache)
    link = toolkit.environment.get("NVCC_APPEND_FLAGS", "")
    environment = {**toolkit.users_environment(args.truewarp), "LINK": link}

    workflows = [workflow for workflow in WORKFLOWS if re.search(args.only, workflow.name)]
    with ThreadPoolExecutor(args.jobs) as pool:
        mistakes = list(pool.map(lambda it: mistake(it, args.truewarp, environment), workflows))
    for workflow, problem in zip(workflows, mistakes, strict=True):
        if problem:
            print(f"{workflow.name}: {problem}")
    print(f"workflows passed {mistakes.count(None)}/{len(workflows)}")
    return int(any(mistakes))


if __name__ == "__main__":
    sys.exit(main())
