"""Running models."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Unpack

from numpy.typing import ArrayLike, NDArray

from tilewright import _core
from tilewright._arrays import pack_feeds, unpack_all
from tilewright._errors import Error, Report, parse_report
from tilewright._executable import open_executable
from tilewright._files import PathLike, Sources
from tilewright._model import ModelLike, load
from tilewright._options import Options, to_core


@dataclass(frozen=True)
class NodeArg:
    """An input or an output. An open dimension is its symbol, or None."""

    name: str
    type: str
    shape: list[int | str | None] | None


def _describe(
    declarations: Iterable[tuple[str, str, list[int | str | None] | None]],
) -> list[NodeArg]:
    return [NodeArg(name, f"tensor({dtype})", shape) for name, dtype, shape in declarations]


class InferenceSession:
    """Runs a model or a saved executable, with the methods of onnxruntime's session.

    It compiles at once if the shapes are known, and else for each new shape that it is fed.
    """

    def __init__(self, model: ModelLike, **options: Unpack[Options]) -> None:
        self._session = open_executable(model, options) or _core.create_session(
            load(model), to_core(options)
        )
        self._model = self._session.model()
        self._sources = Sources(self._model, options.get("target"))

    def get_inputs(self) -> list[NodeArg]:
        return _describe(self._model.inputs())

    def get_overridable_initializers(self) -> list[NodeArg]:
        return _describe(self._model.optional_inputs())

    def get_outputs(self) -> list[NodeArg]:
        return _describe(self._model.outputs())

    def run(
        self, output_names: Iterable[str] | None, input_feed: Mapping[str, ArrayLike]
    ) -> list[NDArray[Any]]:
        """Gives the named outputs, or with None all of them in the model's order."""
        known = [output.name for output in self.get_outputs()]
        if isinstance(output_names, str | Mapping) or not isinstance(output_names, Iterable | None):
            raise Error(
                f"the outputs must be a list of names or None, not {type(output_names).__name__}"
            )
        names = [] if output_names is None else list(output_names)
        for name in names:
            if name not in known:
                raise Error(f"the model has no output {name!r}. It gives {known}")
        outputs = unpack_all(self._session.run(pack_feeds(input_feed)))
        return [outputs[name] for name in names or known]

    def report(self) -> Report:
        """Fit and cycles of the last run or, before any, an estimate."""
        return parse_report(self._session.report().json())

    def write_report(self, path: PathLike) -> None:
        """Writes the report as one HTML page."""
        path = self._sources.result("the report", path)
        self._session.report().write_page(path, self._sources.title, [], None)

    def write_trace(self, path: PathLike) -> None:
        """Writes a Chrome trace, which Perfetto opens."""
        self._session.report().write_trace(self._sources.result("the trace", path))
