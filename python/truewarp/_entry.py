"""What happens on the way into each public function and method."""

import functools
import importlib
import sys
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from ._dtypes import TimesFound
from ._host import DaskFound, is_dask
from ._native import direct_form

P = ParamSpec("P")
R = TypeVar("R")

#: For a public function, its form for `datetime64` and `timedelta64`, which takes the function first.
FOR_TIMES: dict[Callable[..., Any], Callable[..., Any]] = {}
#: Likewise, its lazy form for Dask arrays.
FOR_DASK: dict[Callable[..., Any], Callable[..., Any]] = {}


def public(function: Callable[P, R]) -> Callable[P, R]:
    """Hides a function from `torch.compile`, which cannot trace it, and passes times and Dask arrays to their forms.

    If the native module has a direct form of the function, that gets the first try at each call.
    """
    modules, untraced, direct = sys.modules, None, direct_form(function.__qualname__)

    @functools.wraps(function)
    def entry(*args: P.args, **kwargs: P.kwargs) -> R:
        nonlocal untraced
        # PyTorch's compiler takes seconds to import, so we wait until the program has done that.
        if untraced is None and "torch._dynamo" in modules:
            untraced = _untraced(function, entry)
        elif direct is not None:
            try:
                answer: R | None = direct(*args, **kwargs)
            except (TypeError, OverflowError):
                answer = None
            if answer is not None:
                return answer
        try:
            return (untraced or function)(*args, **kwargs)
        except (TimesFound, DaskFound) as found:
            forms = FOR_DASK if _has_dask_array([*args, *kwargs.values()]) else FOR_TIMES
            if entry not in forms or (forms is FOR_TIMES and isinstance(found, DaskFound)):
                raise
        form = forms[entry] if untraced is None else _untraced(forms[entry], entry)
        result: R = form(entry, *args, **kwargs)
        return result

    # The mark of `torch.compiler.disable`, by which a caller's graph ends before the call.
    entry._torchdynamo_disable = True  # type: ignore[attr-defined]
    return entry


def _has_dask_array(arguments: list[Any]) -> bool:
    """Columns of keys come in tuples and lists."""
    nested = [part for whole in arguments if isinstance(whole, tuple | list) for part in whole]
    return any(map(is_dask, arguments + nested))


def _untraced(function: Callable[P, R], entry: Any) -> Callable[P, R]:
    dynamo = importlib.import_module("torch._dynamo")
    # All entries share their code, which would be compiled anew for each of them.
    dynamo.eval_frame.skip_code(entry.__code__)
    dynamo.eval_frame.skip_code(_untraced.__code__)
    untraced: Callable[P, R] = dynamo.disable(function)
    return untraced
