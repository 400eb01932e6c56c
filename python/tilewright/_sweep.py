"""One model at many points of a design space."""

import contextlib
import json
import os
import signal
import sys
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Unpack, cast

from tilewright import _core
from tilewright._errors import Error, ctrl_c_raises
from tilewright._files import PathLike, Sources
from tilewright._language import LanguageOptions, split_language
from tilewright._model import Loaded, ModelLike, is_module, load
from tilewright._options import number, to_core
from tilewright._training_options import OptionsWithTraining
from tilewright._training_setup import LossLike, OptimizerLike, set_up

_BAR_WIDTH = 30
_SET_WHERE_KNOWN = (
    "seconds",
    "runs_per_second",
    "busiest_share",
    "samples_per_second",
    "cycles",
    "utilisation",
    "peak_tile_bytes",
    "total_tile_bytes",
    "area_mm2",
    "watts",
    "joules_per_sample",
)
_OF_TOKENS = (
    "first_token_seconds",
    "tokens_per_second_per_user",
    "tokens_per_second",
    "joules_per_token",
)


class SweepOptions(OptionsWithTraining, LanguageOptions, total=False):
    pass


class SweepRows(list[dict[str, Any]]):
    """A dict for each point, with what was varied and what was found. str() gives a table."""

    def __init__(self, result: _core.SweepResult, axes: Mapping[str, list[object]]) -> None:
        given = {name: {str(value): value for value in values} for name, values in axes.items()}
        rows = json.loads(result.json())["rows"]
        has_tokens = any("tokens_per_second" in row for row in rows)
        unknown = dict.fromkeys(_SET_WHERE_KNOWN + (_OF_TOKENS if has_tokens else ()))
        for row in rows:
            texts = zip(axes, row.pop("values"), strict=True)
            point = {name: given[name][text] for name, text in texts}
            self.append(point | unknown | row)
        self._table = result.table()

    def __str__(self) -> str:
        return self._table


class SweepInterrupted(KeyboardInterrupt):
    """Ctrl-C during a sweep. `rows` has the points that finished."""

    def __init__(self, rows: SweepRows) -> None:
        super().__init__(f"interrupted after {len(rows)} points")
        self.rows = rows


@contextlib.contextmanager
def _deferred_interrupt() -> Iterator[threading.Event]:
    """Turns what would raise KeyboardInterrupt into an event."""
    interrupted = threading.Event()
    takes_over = ctrl_c_raises()
    if takes_over:
        signal.signal(signal.SIGINT, lambda *_: interrupted.set())
    try:
        yield interrupted
    finally:
        if takes_over:
            signal.signal(signal.SIGINT, signal.default_int_handler)


def _show_status(text: str) -> None:
    if sys.stderr.isatty():
        print(f"\r\033[K{text}", end="", file=sys.stderr, flush=True)


def _axes(vary: Mapping[str, Iterable[object]]) -> dict[str, list[object]]:
    if not isinstance(vary, Mapping) or not all(
        isinstance(name, str) and isinstance(values, Iterable) and not isinstance(values, str)
        for name, values in vary.items()
    ):
        raise Error(f'vary is written as in {{"tiles": [368, 736]}}, not {vary!r}')
    axes = {name: list(values) for name, values in vary.items()}
    if any(isinstance(value, _core.Target) for value in axes.get("target", ())):
        raise Error("vary takes a target as a preset or a file. str() gives a tw.Target's file")
    if any(isinstance(value, Mapping) for values in axes.values() for value in values):
        raise Error("vary takes one value for all layers. Give those for single layers as options")
    return axes


def _named(models: Any) -> dict[str, ModelLike]:
    if isinstance(models, Mapping):
        return {str(name): model for name, model in models.items()}
    if not isinstance(models, list | tuple):
        return {"": models}
    named = {
        os.fspath(model) if isinstance(model, str | os.PathLike) else f"model {i}": model
        for i, model in enumerate(models)
    }
    if len(named) < len(models):
        raise Error("a model is given twice")
    return named


def _open(
    name: str, model: ModelLike, axes: Iterable[str], language: _core.LanguageOptions, options: Any
) -> tuple[_core.SweptModel, Loaded | None]:
    """The second must last as long as the first, which reads a module's weights from its files."""
    if isinstance(model, str | os.PathLike):
        return _core.open_to_sweep(name, model, list(axes), language), None
    loaded = load(model, options if is_module(model) else {}, to_estimate=True)
    return _core.SweptModel(name, loaded.model), loaded


def _goals(limits: object, pareto: object) -> tuple[dict[str, float], list[str]]:
    if not isinstance(limits, Mapping):
        raise Error(f'limits is written as in {{"area_mm2": 600}}, not {limits!r}')
    if not isinstance(pareto, Sequence) or isinstance(pareto, str):
        raise Error(f'pareto is written as in ["area_mm2", "seconds"], not {pareto!r}')
    worst = {str(name): number(f"limits[{name!r}]", value) for name, value in limits.items()}
    return worst, [str(column) for column in pareto]


def sweep(
    model: ModelLike | Sequence[ModelLike] | Mapping[str, ModelLike],
    vary: Mapping[str, Iterable[object]],
    loss: LossLike = None,
    optimizer: OptimizerLike = None,
    *,
    csv: PathLike | None = None,
    report: PathLike | None = None,
    limits: Mapping[str, float] | None = None,
    pareto: Sequence[str] | None = None,
    resume: PathLike | None = None,
    **options: Unpack[SweepOptions],
) -> SweepRows:
    """Estimates every combination of the values in `vary`, in parallel, for one model or several.

    Its keys are "target", its fields, open dimensions, "batch", "precision", "weights",
    "group_size", "passes", "chips", "parallel", "shards", "io_tiles", and a language model's
    options. With a loss or an optimizer, each point is a training step.

    `limits` has the worst value that a column may take, and `pareto` the columns of the front. The
    CSV, the page and the file `resume` are written again as each point finishes. A later call skips
    the points that `resume` has.
    """
    named, axes = _named(model), _axes(vary)
    language, common = split_language(options)
    if not named:
        raise Error("a sweep needs a model")
    training = None
    opened: list[tuple[_core.SweptModel, Loaded | None]] = []
    if loss is not None or optimizer is not None:
        [(name, one), *rest] = named.items()
        if rest or (isinstance(one, str | os.PathLike) and os.path.isdir(one)):
            raise Error("a sweep of training takes one ONNX model or module")
        setup = set_up(one, loss, optimizer, cast(OptionsWithTraining, common), to_estimate=True)
        training, common = setup.training, setup.common
        opened.append((_core.SweptModel(name, setup.loaded.model), setup.loaded))
    else:
        given = cast(dict[str, Any], common)
        own: dict[str, Any] = {
            key: given.pop(key) for key in ("example", "dynamic_axes") if key in given
        }
        for name, one in named.items():
            given |= own if is_module(one) else {}
            opened.append(_open(name, one, axes, language, given))
    models = [swept for swept, _ in opened]
    first, *others = (swept.model for swept in models)
    lone = first if isinstance(first, _core.Model) and not others else None
    sources = Sources(first, options.get("target"), *axes.get("target", ()))
    for other in others:
        sources.add(other)
    sources.check(csv=csv, report=report, resume=resume)
    how = _core.sweep_options(training, language, *_goals(limits or {}, pareto or []), resume or "")
    core_options = to_core(common, lone)
    files = _core.SweepFiles(csv or "", report or "", "" if others else sources.title)
    texts = [(name, [str(value) for value in values]) for name, values in axes.items()]
    with _deferred_interrupt() as interrupted:

        def watch(done: int, points: int) -> bool:
            _show_status(f"[{'#' * (_BAR_WIDTH * done // points):{_BAR_WIDTH}}] {done}/{points}")
            return not interrupted.is_set()

        try:
            result = _core.sweep(models, texts, core_options, how, files, watch)
        finally:
            _show_status("")
    by_model: dict[str, list[object]] = {"model": [*named]} if others else {}
    rows = SweepRows(result, by_model | axes)
    if interrupted.is_set():
        raise SweepInterrupted(rows)
    return rows
