"""Records what a card of compute capability 9.0 gives for matrix, texture and surface instructions.

Usage: record.py FILE. The file is a zlib stream of fields, each after its 32-bit length: first the format
and the card's name, and then those of each `Case` followed by its output.
"""

import ctypes
import random
import struct
import sys
import zlib
from collections.abc import Iterator
from ctypes import byref, c_uint64
from functools import cache
from itertools import product
from pathlib import Path
from typing import NamedTuple

FORMAT = b"Truewarp matrix and texture recording 1"
# The widths of the exponent and of the fraction.
FLOATS = {"f64": (11, 52), "f32": (8, 23), "tf32": (8, 23), "f16": (5, 10), "bf16": (8, 7)}
FLOATS |= {"e4m3": (4, 3), "e5m2": (5, 2)}
# The driver's numbers.
TEXELS = {"u8": 1, "u16": 2, "u32": 3, "s8": 8, "s16": 9, "s32": 10, "f16": 16, "f32": 32}
LAYERED, SURFACE, CUBEMAP, GATHER = 1, 2, 4, 8
AS_INTEGER, NORMALIZED, SEAMLESS = 1, 2, 64
GEOMETRIES = {
    "1d": ((11, 0, 0), 0, "x"),
    "2d": ((7, 5, 0), 0, "xy"),
    "3d": ((5, 4, 3), 0, "xyz"),
    "a1d": ((6, 0, 3), LAYERED, "lx"),
    "a2d": ((5, 3, 3), LAYERED, "lxy"),
    "cube": ((4, 4, 6), CUBEMAP, "ddd"),
    "acube": ((3, 3, 12), CUBEMAP | LAYERED, "lddd"),
}


class Case(NamedTuple):
    name: bytes
    ptx: bytes
    # The warps, and the bytes of output.
    sizes: bytes
    operands: bytes
    # A `CUDA_ARRAY3D_DESCRIPTOR`, its contents, and for a texture the start of a `CUDA_TEXTURE_DESC`.
    array: bytes = b""
    texels: bytes = b""
    sampler: bytes = b""


def kernel(body: str, takes: int, gives: int) -> bytes:
    """Each thread has its words of the operands in `%i`, and leaves those of the output in `%o`."""
    loads = "".join(f"ld.b32 %i{n}, [%at+{4 * n}];" for n in range(takes))
    stores = "".join(f"st.b32 [%at+{4 * n}], %o{n};" for n in range(gives))
    return f""".version 8.7 .target sm_90 .address_size 64
.visible .entry test(.param .u64 out, .param .u64 in, .param .u64 object) {{
.reg .b32 %i<48>, %o<16>, %g, %s; .reg .b64 %out, %in, %object, %at, %w<32>; .reg .b16 %h;
ld.param.u64 %out, [out]; ld.param.u64 %in, [in]; ld.param.u64 %object, [object];
mov.u32 %g, %ctaid.x; mov.u32 %s, %laneid; mad.lo.u32 %g, %g, 32, %s;
mad.wide.u32 %at, %g, {4 * takes}, %in; {loads}
{body}
mad.wide.u32 %at, %g, {4 * gives}, %out; {stores} }}""".encode()


def vector(name: str, start: int, count: int) -> str:
    return "{" + ",".join(f"%{name}{n}" for n in range(start, start + count)) + "}"


def bits_of(kind: str) -> int:
    return sum(FLOATS[kind]) + 1 if kind in FLOATS else int(kind[1:])


def values(rng: random.Random, kind: str, size: int, wild: bool) -> bytes:
    """Tame floats are near one. Wild ones are often zero or tiny, and seldom huge, infinite or NaN."""
    if kind not in FLOATS:
        if wild and kind == "s32":
            return b"".join(struct.pack("<I", 2**31 + rng.randint(-999, 999)) for _ in range(size // 4))
        return rng.randbytes(size)
    (exponent, fraction), width = FLOATS[kind], bits_of(kind)
    top, made = 2**exponent - 1, b""
    while len(made) < size:
        power, digits = top // 2 + rng.randint(-3, 2), rng.getrandbits(fraction)
        if wild:
            choices = [(0, 0), (0, digits), (rng.randrange(top * 5 // 8), digits), (top - 1, digits)]
            [(power, digits)] = rng.choices([*choices, (top, 0), (top, digits)], [200, 60, 130, 4, 2, 1])
        made += (rng.getrandbits(1) << width - 1 | power << fraction | digits).to_bytes(width // 8, "little")
    return made


def multiplication(mnemonic: str, kinds: list[str], words: list[int], warps: int) -> Case:
    """`kinds` and `words` are those of D, A, B and C."""
    starts, takes = [0, words[1], words[1] + words[2]], sum(words[1:])
    if kinds[0] == "f64":
        body = "".join(f"mov.b64 %w{n}, {vector('i', 2 * n, 2)};" for n in range(takes // 2))
        inputs = [vector("w", start // 2, count // 2) for start, count in zip(starts, words[1:], strict=True)]
        body += f"{mnemonic} {vector('w', 24, words[0] // 2)}, {','.join(inputs)};"
        body += "".join(f"mov.b64 {vector('o', 2 * n, 2)}, %w{24 + n};" for n in range(words[0] // 2))
    else:
        inputs = [vector("i", start, count) for start, count in zip(starts, words[1:], strict=True)]
        body = f"{mnemonic} {vector('o', 0, words[0])}, {','.join(inputs)};"
    rng, parts = random.Random(0), list(zip(kinds[1:], words[1:], strict=True))
    operands = b"".join(
        values(rng, kind, 4 * count, thread // 32 % 2 == 1)
        for thread in range(32 * warps)
        for kind, count in parts
    )
    sizes = struct.pack("<2I", warps, 128 * warps * words[0])
    return Case(mnemonic.encode(), kernel(body, takes, words[0]), sizes, operands)


def share(rows: int, columns: int, kind: str) -> int:
    return rows * columns * bits_of(kind) // 1024


def mma(warps: int) -> Iterator[Case]:
    forms = [(16, k, f"{c}.f16.f16.{c}") for k in (8, 16) for c in ("f16", "f32")]
    forms += [(16, k, "f32.bf16.bf16.f32") for k in (8, 16)] + [(16, k, "f32.tf32.tf32.f32") for k in (4, 8)]
    eights = product((16, 32), ("f16", "f32"), ("e4m3.e4m3", "e5m2.e4m3", "e5m2.e5m2"))
    forms += [(16, k, f"{c}.{pair}.{c}") for k, c, pair in eights]
    forms += [(m, k, "f64.f64.f64.f64") for m, k in ((8, 4), (16, 4), (16, 8), (16, 16))]
    forms += [(8, 4, f"f64.f64.f64.f64.{rounding}") for rounding in ("rz", "rm", "rp")]
    for m, k in ((8, 128), (16, 128), (16, 256)):
        forms += [(m, k, f"s32.b1.b1.s32.{logic}.popc") for logic in ("xor", "and")]
        for bits in (4, 8):
            forms += [(m, k // bits, f"s32.s{bits}.u{bits}.s32")]
            forms += [(m, k // bits, f"s32.u{bits}.s{bits}.s32.satfinite")]
    for m, k, suffix in forms:
        kinds = suffix.split(".")[:4]
        words = [
            share(*size, kind) for size, kind in zip([(m, 8), (m, k), (k, 8), (m, 8)], kinds, strict=True)
        ]
        yield multiplication(f"mma.sync.aligned.m{m}n8k{k}.row.col.{suffix}", kinds, words, warps)


def fragment(matrix: str, layout: str, shape: str, kind: str, words: int) -> Iterator[Case]:
    """Each element of the operands is its own index, as far as that fits."""
    width = max(bits_of(kind) // 8, 1)
    operands = b"".join(((n + n // 256) % 256**width).to_bytes(width, "little") for n in range(8192 // width))
    operands = random.Random(0).randbytes(1024) if bits_of(kind) < 8 else operands[: 48 * 32 * width]
    stride, suffix = 256 if bits_of(kind) < 8 else 48, f"sync.aligned.{layout}.{shape}.{kind}"
    count = words // 2 if kind == "f64" else 0
    held = vector("w", 0, count) if count else vector("o", 0, words)
    body = f"wmma.load.{matrix}.{suffix} {held}, [%in], {stride};"
    body += "".join(f"mov.b64 {vector('o', 2 * n, 2)}, %w{n};" for n in range(count))
    name = f"wmma.load.{matrix}.{suffix}".encode()
    yield Case(name, kernel(body, 0, words), struct.pack("<2I", 1, 128 * words), operands)
    if matrix == "c":
        body += f"wmma.store.d.{suffix} [%out], {held};"
        name = f"wmma.store.d.{suffix}".encode()
        yield Case(name, kernel(body, 0, 0), struct.pack("<2I", 1, 128 * words), operands)


def wmma(warps: int) -> Iterator[Case]:
    forms = [((16, 16, 8), "tf32", "f32"), ((8, 8, 4), "f64", "f64")]
    forms += [((8, 8, 32), "s4", "s32"), ((8, 8, 128), "b1", "s32")]
    for size in ((16, 16, 16), (32, 8, 16), (8, 32, 16)):
        forms += [(size, "f16", "f16"), (size, "f16", "f32"), (size, "bf16", "f32"), (size, "s8", "s32")]
    for (m, n, k), kind, total in forms:
        shape, sums = f"m{m}n{n}k{k}", share(m, n, total)
        a, b = (8, 8) if kind == "f16" else (share(m, k, kind), share(k, n, kind))
        for first, second in [("row", "col")] + [("col", "row")] * (bits_of(kind) >= 8):
            if total != "f16":
                yield from fragment("a", first, shape, kind, a)
                yield from fragment("b", second, shape, kind, b)
            if kind != "bf16":
                yield from fragment("c", first, shape, total, sums)
            start = f"wmma.mma{'.xor.popc' * (kind == 'b1')}.sync.aligned.{first}.{second}.{shape}"
            types = f"{total}.{total}" if kind == "f16" else f"{total}.{kind}.{kind}.{total}"
            yield multiplication(f"{start}.{types}", [total, kind, kind, total], [sums, a, b, sums], warps)
        if kind == "f16":
            other = "f16" if total == "f32" else "f32"
            mixed = f"wmma.mma.sync.aligned.row.col.{shape}.{other}.{total}"
            yield multiplication(mixed, [other, kind, kind, total], [share(m, n, other), a, b, sums], warps)


def moves() -> Iterator[Case]:
    operands, own = struct.pack("<256H", *range(256)), vector("i", 0, 4)
    start = ".shared .align 16 .b8 tile[512]; mov.u32 %i8, tile; mad.lo.u32 %i9, %g, 16, %i8;"
    start += f"st.shared.v4.b32 [%i9], {own}; xor.b32 %s, %s, 5; mad.lo.u32 %i8, %s, 16, %i8; bar.sync 0;"
    bodies = {"movmatrix": ("movmatrix.sync.aligned.m8n8.trans.b16 %o0, %i0;", 1)}
    for count, turned in product((1, 2, 4), ("", ".trans")):
        suffix = f"sync.aligned.m8n8.x{count}{turned}.shared.b16"
        bodies[f"ldmatrix.{suffix}"] = (f"{start} ldmatrix.{suffix} {vector('o', 0, count)}, [%i8];", count)
        store = f"{start} stmatrix.{suffix} [%i8], {vector('i', 0, count)}; bar.sync 0;"
        bodies[f"stmatrix.{suffix}"] = (f"{store} ld.shared.v4.b32 {vector('o', 0, 4)}, [%i9];", 4)
    for name, (body, gives) in bodies.items():
        yield Case(name.encode(), kernel(body, 4, gives), struct.pack("<2I", 1, 128 * gives), operands)


def coordinate(rng: random.Random, axis: str, extent: tuple[int, int, int], flags: int, step: int) -> bytes:
    """With a `step` it is an integer, which along x is a multiple of that."""
    if axis == "l":
        return struct.pack("<i", rng.choice([0, 0, 1, 1, 2, 2, 3, 40]))
    if axis == "d":
        return struct.pack("<f", rng.choice([rng.uniform(-2, 2)] * 3 + [1, -1]))
    size = extent["xyz".index(axis)]
    if step:
        return struct.pack("<i", rng.randint(-2, size + 1) * (step if axis == "x" else 1))
    places = [rng.uniform(0, size), rng.uniform(-2 * size, 3 * size), rng.randint(-2 * size, 4 * size) / 2]
    [at] = rng.choices([*places, float(rng.choice(["nan", "inf", "-inf", "1e9"]))], [40, 20, 20, 1])
    return struct.pack("<f", at / size if flags & NORMALIZED else at)


def fetch(opcode: str, geometry: str, texel: str, sampling: tuple[int, int, int] | None, warps: int) -> Case:
    """`texel` is like `u8x4`. `sampling` is the address mode, the filter and the flags."""
    (extent, array_flags, axes), (kind, channels) = GEOMETRIES[geometry], texel.split("x")
    rng, flags, width = random.Random(0), sampling[2] if sampling else 0, bits_of(kind) // 8 * int(channels)
    at = vector("i", 0, len(axes)).replace("}", ",%i2}" if len(axes) == 3 else "}")
    gives, step = (4, int(opcode.endswith(".s32"))) if sampling else (max(width // 4, 1), width)
    body = f"{opcode} {vector('o', 0, gives)}, [%object, {at}]{', 0f40000000' * ('level' in opcode)};"
    if ".b8" in opcode:
        body = body.replace("%o0", "%h") + "cvt.u32.u8 %o0, %h;"
    operands = b"".join(coordinate(rng, it, extent, flags, step) for _ in range(32 * warps) for it in axes)
    array_flags |= SURFACE * (sampling is None) | GATHER * opcode.startswith("tld4")
    array = struct.pack("<3Q4I", *extent, TEXELS[kind], int(channels), array_flags, 0)
    texels = values(rng, kind, width * extent[0] * max(extent[1], 1) * max(extent[2], 1), False)
    border = [0.25, 0.5, 0.75, 1.0] if kind in FLOATS or not flags & AS_INTEGER else [0.0] * 4
    sampler = struct.pack("<7I7f", *[sampling[0]] * 2, *sampling, 0, 0, 0, 0, 0, *border) if sampling else b""
    name, sizes = f"{opcode} {texel} {sampling}".encode(), struct.pack("<2I", warps, 128 * warps * gives)
    return Case(name, kernel(body, len(axes), gives), sizes, operands, array, texels, sampler)


def textures(warps: int) -> Iterator[Case]:
    for geometry, mode, linear, flags in product(GEOMETRIES, range(4), (0, 1), (0, NORMALIZED)):
        yield fetch(f"tex.{geometry}.v4.f32.f32", geometry, "f32x1", (mode, linear, flags), warps)
    for kind, channels in product(TEXELS, (1, 2, 4)):
        texel = f"{kind}x{channels}"
        if kind not in FLOATS:
            yield fetch(f"tex.2d.v4.{kind[0]}32.f32", "2d", texel, (3, 0, AS_INTEGER), warps)
        if kind not in ("u32", "s32"):
            yield from (fetch("tex.2d.v4.f32.f32", "2d", texel, (3, linear, 0), warps) for linear in (0, 1))
    for mode, flags in product(range(4), (0, NORMALIZED)):
        yield fetch(f"tld4.{'rgba'[mode]}.2d.v4.f32.f32", "2d", "f32x4", (mode, 0, flags), warps)
    yield fetch("tex.level.2d.v4.f32.f32", "2d", "f32x1", (1, 1, 0), warps)
    for geometry, mode in product(("1d", "2d", "3d"), (1, 3)):
        yield fetch(f"tex.{geometry}.v4.f32.s32", geometry, "f32x1", (mode, 0, 0), warps)
    accesses = {"b8": "u8x1", "b32": "u8x4", "v2.b32": "f32x2", "v4.b32": "u32x4"}
    for geometry, access, beyond in product(list(GEOMETRIES)[:5], accesses, ("clamp", "zero")):
        yield fetch(f"suld.b.{geometry}.{access}.{beyond}", geometry, accesses[access], None, warps)


def cases(warps: int) -> Iterator[Case]:
    for group in (moves(), mma(warps), wmma(warps // 2), textures(warps)):
        yield from group


@cache
def driver() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


def call(name: str, *arguments: object) -> None:
    if code := driver()[name](*arguments):
        raise RuntimeError(f"{name} gave {code}")


def make(name: str, *arguments: object) -> c_uint64:
    made = c_uint64()
    call(name, byref(made), *arguments)
    return made


def upload(data: bytes) -> c_uint64:
    address = make("cuMemAlloc_v2", c_uint64(len(data)))
    call("cuMemcpyHtoD_v2", address, data, c_uint64(len(data)))
    return address


@cache
def load(ptx: bytes) -> c_uint64:
    return make("cuModuleGetFunction", make("cuModuleLoadData", ptx), b"test")


def make_object(case: Case) -> c_uint64:
    array, source = make("cuArray3DCreate_v2", case.array), upload(case.texels)
    height, depth = (max(size, 1) for size in struct.unpack_from("<2Q", case.array, 8))
    row = len(case.texels) // height // depth
    copy = [0, 0, 0, 0, 2, 0, source.value, 0, 0, row, height, 0, 0, 0, 0, 3, 0, 0, array.value, 0, 0, 0]
    call("cuMemcpy3D_v2", struct.pack("<25Q", *copy, row, height, depth))
    resource = struct.pack("<2Q128x", 0, array.value)
    if case.sampler:
        return make("cuTexObjectCreate", resource, case.sampler.ljust(104, b"\0"), None)
    return make("cuSurfObjectCreate", resource)


def run(case: Case) -> bytes:
    warps, size = struct.unpack("<2I", case.sizes)
    arguments = [upload(bytes(size)), upload(case.operands), make_object(case) if case.array else c_uint64()]
    pointers = (c_uint64 * 3)(*map(ctypes.addressof, arguments))
    call("cuLaunchKernel", load(case.ptx), warps, 1, 1, 32, 1, 1, 0, c_uint64(), pointers, None)
    output = ctypes.create_string_buffer(size)
    call("cuMemcpyDtoH_v2", output, arguments[0], c_uint64(size))
    return output.raw


def record(path: Path, chosen: Iterator[Case]) -> None:
    call("cuInit", 0)
    call("cuCtxSetCurrent", make("cuDevicePrimaryCtxRetain", 0))
    card = ctypes.create_string_buffer(256)
    call("cuDeviceGetName", card, 256, 0)
    fields = [FORMAT, card.value]
    for case in chosen:
        try:
            fields += [*case, run(case)]
        except RuntimeError as error:
            print(f"left out {case.name.decode()}: {error}")
    path.write_bytes(zlib.compress(b"".join(struct.pack("<I", len(it)) + it for it in fields), 9))


if __name__ == "__main__":
    record(Path(sys.argv[1]), cases(2))
