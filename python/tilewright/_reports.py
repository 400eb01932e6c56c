"""Pages and traces."""

import os

from tilewright import _core
from tilewright._errors import Error
from tilewright._model import ModelLike

PathLike = str | os.PathLike[str]


def title_of(model: ModelLike) -> str:
    if not isinstance(model, str | os.PathLike):
        return ""
    return os.fsencode(os.path.basename(model)).decode(errors="backslashreplace")


def checked_path(what: str, path: PathLike) -> PathLike:
    if not isinstance(path, str | os.PathLike) or not os.fspath(path):
        raise Error(f"{what} must be a file's path, not {path!r}")
    return path


def write_page(
    profile: _core.Profile,
    path: PathLike,
    title: str,
    losses: list[float] | None = None,
    comparison: _core.Comparison | None = None,
) -> None:
    profile.write_page(checked_path("the report", path), title, losses or [], comparison)


def write_trace(profile: _core.Profile, path: PathLike) -> None:
    profile.write_trace(checked_path("the trace", path))
