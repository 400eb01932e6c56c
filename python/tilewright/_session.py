"""Running models."""

import warnings
from collections.abc import Iterable, Mapping
from typing import Any, Unpack

from numpy.typing import NDArray

from tilewright import _core
from tilewright._arrays import unpack_all
from tilewright._errors import Error, Report, parse_report
from tilewright._executable import open_executable
from tilewright._files import PathLike, Sources
from tilewright._model import Loaded, ModelLike, ModelOptions, load
from tilewright._options import Options, to_core
from tilewright._ports import NodeArg, describe, output_of, pack_feeds


def _take_session_options(sess_options: Any, options: Options) -> None:
    if sess_options is None:
        return
    if not hasattr(sess_options, "intra_op_num_threads"):
        raise Error(
            f"sess_options must be an onnxruntime.SessionOptions, not {sess_options!r}. "
            "Give Tilewright's own options by name"
        )
    if sess_options.intra_op_num_threads > 0:
        options.setdefault("threads", sess_options.intra_op_num_threads)
    if getattr(sess_options, "optimized_model_filepath", ""):
        warnings.warn("optimized_model_filepath is not written. See tw.compile", stacklevel=3)


class InferenceSession:
    """Runs a model or a saved executable, with the methods of onnxruntime's session.

    It compiles at once if the shapes are known, and else for each new shape that it is fed.
    Of `sess_options` it takes the number of threads. `target` stands in for the providers.
    """

    def __init__(
        self,
        model: ModelLike,
        sess_options: Any = None,
        providers: Any = None,
        provider_options: Any = None,
        **options: Unpack[ModelOptions],
    ) -> None:
        _take_session_options(sess_options, options)
        session = open_executable(model, options)
        if session is None:
            loaded = load(model, options)
            session = _core.create_session(loaded.model, to_core(options, loaded.model))
        else:
            loaded = Loaded(session.model())
        self._loaded = loaded
        self._session = session
        self._model = self._session.model()
        self._sources = Sources(self._model, options.get("target"))

    def get_inputs(self) -> list[NodeArg]:
        return describe(self._model.inputs())

    def get_overridable_initializers(self) -> list[NodeArg]:
        return describe(self._model.optional_inputs())

    def get_outputs(self) -> list[NodeArg]:
        return describe(self._model.outputs())

    def get_providers(self) -> list[str]:
        return ["TilewrightExecutionProvider"]

    def run(
        self,
        output_names: Iterable[str] | None,
        input_feed: Mapping[str, Any],
        run_options: Any = None,
    ) -> list[Any]:
        """Gives the named outputs, or with None all of them in the model's order.

        Each is an array, a list for a sequence or a ZipMap, or None for an empty optional.
        It warns if one holds NaN though no feed does.
        """
        ports = self._model.outputs()
        known = {port.name: port for port in ports}
        if isinstance(output_names, str | Mapping) or not isinstance(output_names, Iterable | None):
            raise Error(
                f"the outputs must be a list of names or None, not {type(output_names).__name__}"
            )
        names = [] if output_names is None else list(output_names)
        for name in names:
            if not isinstance(name, str) or name not in known:
                raise Error(f"the model has no output {name!r}. It gives {list(known)}")
        if getattr(run_options, "terminate", False):
            raise Error("run_options.terminate is set")
        arrays = self._run(input_feed)
        return [output_of(port, arrays) for port in [known[name] for name in names] or ports]

    def _run(self, feeds: Mapping[str, Any]) -> dict[str, NDArray[Any]]:
        packed = pack_feeds(self._model, feeds)
        self._loaded.check_sizes(packed)
        tensors, notes = self._session.run(packed)
        for note in notes:
            warnings.warn(note, stacklevel=3)
        return unpack_all(tensors)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """For a session of a module: takes and gives what its `forward` does."""
        exported = self._loaded.exported
        if exported is None:
            raise Error("only the session of a torch.nn.Module can be called. Use run")
        return exported.result_of(self._run(exported.feeds_of(args, kwargs)))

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
