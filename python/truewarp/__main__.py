"""The `truewarp` command."""

import signal
import sys

from . import _native


def main() -> int:
    # Python's handler would wait for the command to return, and programs would inherit what Python ignores.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    if hasattr(signal, "SIGXFSZ"):
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    return _native.run_command(sys.argv)


if __name__ == "__main__":
    sys.argv[0] = "truewarp"
    sys.exit(main())
