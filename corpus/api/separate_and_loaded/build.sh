#!/bin/sh
# Usage: build.sh OUT_DIR. Writes OUT_DIR/app.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
mkdir -p "$1"
out=$(cd "$1" && pwd)
nvcc=${NVCC:-nvcc}
flags=${NVCC_FLAGS:--std=c++17 -arch=compute_90 -code=compute_90 -lineinfo -cudart shared}

$nvcc $flags -shared -Xcompiler -fPIC,-fno-gnu-unique "$here/plugin.cu" -o "$out/libplugin.so"
$nvcc $flags -rdc=true "$here/main.cu" "$here/part.cu" -Xlinker -rpath="$out" -o "$out/app"
