"""The exceptions that Tilewright raises."""

import json
import signal
import threading
from typing import Any, NoReturn

Report = dict[str, Any]


class Error(Exception):
    """Every error of Tilewright's derives from this."""


class DoesNotFit(Error):
    """The model needs more of some tile than there is. `report` has the details."""

    def __init__(self, message: str, report: Report) -> None:
        super().__init__(message, report)
        self.report = report

    def __str__(self) -> str:
        return str(self.args[0])


def parse_report(text: str) -> Report:
    return dict(json.loads(text))


def fail(message: bytes, misfit_report: str) -> NoReturn:
    """Raises an error of the extension's. A path in the message need not be UTF-8."""
    text = message.decode(errors="backslashreplace")
    raise DoesNotFit(text, parse_report(misfit_report)) if misfit_report else Error(text)


def ctrl_c_raises() -> bool:
    """Whether Ctrl-C would raise KeyboardInterrupt in this thread."""
    return (
        threading.current_thread() is threading.main_thread()
        and signal.getsignal(signal.SIGINT) is signal.default_int_handler
    )
