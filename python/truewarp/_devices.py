"""Devices by name, and the streams that are borrowed from other libraries."""

import re

from ._entry import public
from ._native import Device

CPU = Device.cpu()

# Each borrowed stream has scratch of its own, so only the latest are kept.
_MAX_STREAMS = 64

# Each change is one atomic step, since a forked child could inherit a lock that is held.
_named = {"cpu": CPU}
BORROWED: dict[tuple[int, int], Device] = {}


def named(name: str) -> Device:
    """The one device of this name, with a stream of its own."""
    if device := _named.get(name):
        return device
    if name == "virtual":
        return _named.setdefault(name, Device.virtual_gpu())
    if name == "cuda":
        return named("cuda:0")
    if isinstance(name, str) and (match := re.fullmatch(r"cuda:(0|[1-9][0-9]{0,5})", name)):
        return _named.setdefault(name, Device.cuda(int(match[1])))
    raise ValueError(f"device must be 'cpu', 'cuda', 'cuda:N' or 'virtual', not {name!r}")


def on_stream(ordinal: int, stream: int, owner: object = None) -> Device:
    if device := BORROWED.get((ordinal, stream)):
        return device
    for oldest in list(BORROWED)[: 1 - _MAX_STREAMS]:
        BORROWED.pop(oldest, None)
    return BORROWED.setdefault((ordinal, stream), Device.on_stream(ordinal, stream, owner))


@public
def trim() -> None:
    """Gives the GPU memory that Truewarp keeps for reuse back to the driver, and so to other libraries."""
    for device in {device.name: device for device in [*_named.values(), *BORROWED.values()]}.values():
        device.trim()
