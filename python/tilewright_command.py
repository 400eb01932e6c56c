"""Starts the wheel's `tilewright` command. It is outside the package, which imports numpy."""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, which would be inherited.
    os.execv(Path(__file__).parent / "tilewright/_native/tilewright", ["tilewright", *sys.argv[1:]])
