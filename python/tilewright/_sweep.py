"""One model at many points of a design space."""

import contextlib
import json
import signal
import sys
import threading
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import Any, Unpack, cast

from tilewright import _core
from tilewright._errors import Error, ctrl_c_raises
from tilewright._files import PathLike, Sources
from tilewright._language import LanguageOptions, is_language_model, split_language
from tilewright._model import ModelLike, load
from tilewright._optimizers import Optimizer
from tilewright._options import to_core
from tilewright._training_options import Loss, OptionsWithTraining, split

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
)


class SweepOptions(OptionsWithTraining, LanguageOptions, total=False):
    pass


class SweepRows(list[dict[str, Any]]):
    """A dict for each point, with what was varied and what was found. str() gives a table."""

    def __init__(self, result: _core.SweepResult, axes: Mapping[str, list[object]]) -> None:
        given = {name: {str(value): value for value in values} for name, values in axes.items()}
        for row in json.loads(result.json())["rows"]:
            texts = zip(axes, row.pop("values"), strict=True)
            point = {name: given[name][text] for name, text in texts}
            self.append(point | dict.fromkeys(_SET_WHERE_KNOWN) | row)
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


def sweep(
    model: ModelLike,
    vary: Mapping[str, Iterable[object]],
    loss: Loss | None = None,
    optimizer: Optimizer | None = None,
    *,
    csv: PathLike | None = None,
    report: PathLike | None = None,
    **options: Unpack[SweepOptions],
) -> SweepRows:
    """Estimates every combination of the values in `vary`, in parallel.

    Its keys are "target", its fields, open dimensions, "batch", "precision", "weights",
    "group_size", "passes", "chips", "parallel", "shards", "io_tiles", and a language model's
    options. With a loss or an optimizer, each point is a training step. The CSV and the page with
    the Pareto plots are written again as each point finishes.
    """
    axes = _axes(vary)
    texts = [(name, [str(value) for value in values]) for name, values in axes.items()]
    trains = loss is not None or optimizer is not None
    loaded: _core.Model | _core.LanguageSource
    if is_language_model(model, options) and not trains:
        language, common = split_language(options)
        loaded = _core.open_language_source(cast(PathLike, model))
        run = partial(_core.sweep_language_model, loaded, texts, to_core(common), language)
    else:
        loaded = load(model, to_estimate=True)
        training, common = split(loaded, loss, optimizer, options) if trains else (None, options)
        run = partial(_core.sweep, loaded, texts, to_core(common, loaded), training)
    sources = Sources(loaded, options.get("target"), *axes.get("target", ()))
    sources.check(csv=csv, report=report)
    files = _core.SweepFiles(csv or "", report or "", sources.title)
    with _deferred_interrupt() as interrupted:

        def watch(done: int, points: int) -> bool:
            _show_status(f"[{'#' * (_BAR_WIDTH * done // points):{_BAR_WIDTH}}] {done}/{points}")
            return not interrupted.is_set()

        try:
            result = run(files, watch)
        finally:
            _show_status("")
    rows = SweepRows(result, axes)
    if interrupted.is_set():
        raise SweepInterrupted(rows)
    return rows
