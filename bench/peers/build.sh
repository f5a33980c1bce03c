#!/usr/bin/env bash
# Builds the peers' benchmarks into OUTDIR. The programs, all three unless some are named:
#   cub_bench          CUB and Thrust from CCCL 3.6
#   cub_bench.cccl30   the same from CCCL 3.0, whose scan is the faster
#   cuco_bench         cuCollections, as libcudf 26.4 ships it
# Needs Linux x86-64, g++ and pip; no GPU.
# Usage: build.sh OUTDIR [PROGRAM ...]      ARCH=sm_90 unless set
set -euo pipefail

out=$(realpath -m "${1:?usage: build.sh OUTDIR [PROGRAM ...]}")
shift
[ $# -gt 0 ] || set -- cub_bench cub_bench.cccl30 cuco_bench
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

# build PROGRAM FLAG...
build() {
  local cuda=$out/deps/nvcc/nvidia/cu13
  echo "building $1" >&2
  "$cuda/bin/nvcc" -std=c++20 -O3 -DNDEBUG -arch="${ARCH:-sm_90}" --extended-lambda --expt-relaxed-constexpr \
    "${@:2}" -L "$cuda/lib" "$src/${1%%.*}.cu" -o "$out/$1"
}

install nvcc nvidia-cuda-nvcc==13.0.88 nvidia-cuda-crt==13.0.88 nvidia-nvvm==13.0.88 nvidia-cuda-runtime==13.0.96
for program in "$@"; do
  case $program in
    cub_bench)
      install cccl36 cuda-cccl==1.2.1
      build "$program" -I "$out/deps/cccl36/cuda/cccl/headers/include"
      ;;
    cub_bench.cccl30)
      install cccl30 nvidia-cuda-cccl==13.0.85
      build "$program" -I "$out/deps/cccl30/nvidia/cu13/include/cccl"
      ;;
    cuco_bench)
      install cuco libcudf-cu13==26.4.0 # Later releases drop cuCollections' headers.
      build "$program" -I "$out/deps/cuco/libcudf/include/rapids" -I "$out/deps/cuco/libcudf/include"
      ;;
    *)
      echo "no program named $program" >&2
      exit 2
      ;;
  esac
done
