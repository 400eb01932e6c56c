"""One report for all the graphs that torch.compile runs."""

import contextlib
import contextvars
from collections.abc import Iterator

from tilewright import _core
from tilewright._errors import Error, Report, parse_report
from tilewright._files import PathLike, checked_path


class Recording:
    """The graphs that have run within `record`, in order. One that ran twice counts twice."""

    def __init__(self) -> None:
        self._profiles: list[_core.Profile] = []

    def _joined(self) -> _core.Profile:
        if not self._profiles:
            raise Error('no graph has run. Call what torch.compile(..., backend="tilewright") gave')
        return _core.join_profiles(self._profiles)

    def report(self) -> Report:
        """Their cycles and layers together, and each one's own report under "graphs"."""
        graphs = [parse_report(profile.json()) for profile in self._profiles]
        return parse_report(self._joined().json()) | {"graphs": graphs}

    def write_report(self, path: PathLike) -> None:
        self._joined().write_page(checked_path("the report", path), "torch.compile", [], None)

    def write_trace(self, path: PathLike) -> None:
        self._joined().write_trace(checked_path("the trace", path))


_open: contextvars.ContextVar[tuple[Recording, ...]] = contextvars.ContextVar("open", default=())


@contextlib.contextmanager
def record() -> Iterator[Recording]:
    """Collects the graphs that this thread runs through torch.compile's backend."""
    recording = Recording()
    token = _open.set((*_open.get(), recording))
    try:
        yield recording
    finally:
        _open.reset(token)


def note_run(session: _core.Session) -> None:
    for recording in _open.get():
        recording._profiles.append(session.report())
