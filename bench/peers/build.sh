#!/usr/bin/env bash
# Builds the peers' benchmark into OUTDIR, against two releases of CUB and Thrust:
# cub_bench (CCCL 3.6) and cub_bench.cccl30 (CCCL 3.0, whose scan is the faster).
# Needs Linux x86-64, g++ and pip; no GPU.
# Usage: build.sh OUTDIR      ARCH=sm_90 unless set
set -euo pipefail

out=$(realpath -m "${1:?usage: build.sh OUTDIR}")
src=$(dirname "$(realpath "$0")")

# install NAME PACKAGE...: installs the packages, once, under OUTDIR/deps/NAME.
install() {
  local dir=$out/deps/$1
  shift
  [ "$(cat "$dir/.pins" 2>/dev/null)" = "$*" ] && return
  rm -rf "$dir"
  python3 -m pip install --quiet --disable-pip-version-check --no-deps --no-compile \
    --only-binary=:all: --target "$dir" "$@"
  echo "$*" >"$dir/.pins"
}

# build PROGRAM INCLUDES
build() {
  local cuda=$out/deps/nvcc/nvidia/cu13
  echo "building $1" >&2
  "$cuda/bin/nvcc" -std=c++20 -O3 -DNDEBUG -arch="${ARCH:-sm_90}" --extended-lambda --expt-relaxed-constexpr \
    -I "$2" -L "$cuda/lib" "$src/cub_bench.cu" -o "$out/$1"
}

install nvcc nvidia-cuda-nvcc==13.0.88 nvidia-cuda-crt==13.0.88 nvidia-nvvm==13.0.88 nvidia-cuda-runtime==13.0.96
install cccl36 cuda-cccl==1.2.1
install cccl30 nvidia-cuda-cccl==13.0.85
build cub_bench "$out/deps/cccl36/cuda/cccl/headers/include"
build cub_bench.cccl30 "$out/deps/cccl30/nvidia/cu13/include/cccl"
