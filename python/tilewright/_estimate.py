"""Fit and cycles, with no values computed."""

from collections.abc import Mapping
from typing import Unpack

from numpy.typing import ArrayLike

from tilewright import _core
from tilewright._arrays import pack_feeds
from tilewright._errors import Error, Report, parse_report
from tilewright._executable import open_executable
from tilewright._model import ModelLike, load
from tilewright._optimizers import Optimizer
from tilewright._options import to_core
from tilewright._reports import PathLike, title_of, write_page, write_trace
from tilewright._training_options import Loss, OptionsWithTraining, split


def estimate(
    model: ModelLike,
    loss: Loss | None = None,
    optimizer: Optimizer | None = None,
    *,
    feeds: Mapping[str, ArrayLike] | None = None,
    report: PathLike | None = None,
    trace: PathLike | None = None,
    **options: Unpack[OptionsWithTraining],
) -> Report:
    """The report, also for a model that doesn't fit.

    With a loss or an optimizer, it is of one training step. `feeds` serve for their shapes, and
    for values that decide a shape. `report` and `trace` are files for the page and the trace.
    """
    packed = pack_feeds(feeds or {})
    if loss is None and optimizer is None:
        core_options = to_core(options)
        saved = open_executable(model, options, core_options)
        if saved and packed:
            raise Error("an executable has fixed shapes, so its estimate takes no feeds")
        profile = saved.report() if saved else _core.estimate(load(model), core_options, packed)
    else:
        loaded = load(model)
        training, common = split(loaded, loss, optimizer, options)
        profile = _core.estimate_training(loaded, training, to_core(common), packed)
    if report is not None:
        write_page(profile, report, title_of(model))
    if trace is not None:
        write_trace(profile, trace)
    return parse_report(profile.json())
