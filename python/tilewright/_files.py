"""The files that a call reads and writes."""

import os

from tilewright import _core
from tilewright._errors import Error

PathLike = str | os.PathLike[str]


def checked_path(what: str, path: object) -> PathLike:
    if not isinstance(path, str | os.PathLike) or not os.fspath(path):
        raise Error(f"{what} must be a file's path, not {path!r}")
    return path


class Sources:
    """A model's files and its targets', which no result may replace."""

    def __init__(self, model: _core.Model | _core.LanguageSource, *targets: object) -> None:
        self._paths: list[PathLike] = [*model.files()]
        name = os.path.basename(self._paths[0]) if self._paths else ""
        self.title = os.fsencode(name).decode(errors="backslashreplace")
        self._targets = [
            os.path.abspath(file)
            for target in targets
            if isinstance(target, str | os.PathLike)
            for file in _core.target_files(target)
        ]
        self._paths += self._targets

    def add(self, model: _core.Model | _core.LanguageSource) -> None:
        self._paths += model.files()

    def result(self, what: str, path: object) -> PathLike:
        """Raises unless `path` can be written."""
        checked = checked_path(what, path)
        _core.check_results(self._paths, [checked])
        return checked

    def new_model(self, what: str, path: object) -> PathLike:
        """The same for a result that may replace the model."""
        checked = checked_path(what, path)
        _core.check_results(self._targets, [checked])
        return checked

    def check(self, **results: object) -> None:
        """The same for several, which must also differ. None is no result."""
        paths = [checked_path(what, path) for what, path in results.items() if path is not None]
        _core.check_results(self._paths, paths)
