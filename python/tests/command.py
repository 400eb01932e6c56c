"""Runs the tilewright command."""

import subprocess
from pathlib import Path

COMMAND = Path("cli/tilewright").resolve()


def tilewright(*arguments, code=0, **how):
    """`code` is the exit code to expect, or a tuple of them."""
    result = subprocess.run(
        [COMMAND, *arguments], capture_output=True, text=True, check=False, **how
    )
    assert result.returncode in (code if isinstance(code, tuple) else (code,)), result.stderr
    return result
