"""Fit and cycles, with no values computed."""

from collections.abc import Mapping
from typing import Unpack

from numpy.typing import ArrayLike

from tilewright import _core
from tilewright._errors import Error, Report, parse_report
from tilewright._executable import open_executable
from tilewright._files import PathLike, Sources
from tilewright._model import ModelLike, load
from tilewright._optimizers import Optimizer
from tilewright._options import to_core
from tilewright._ports import pack_feeds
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
    is_training = loss is not None or optimizer is not None
    saved = None if is_training else open_executable(model, options)
    loaded = saved.model() if saved else load(model, to_estimate=True)
    packed = pack_feeds(loaded, feeds)
    sources = Sources(loaded, options.get("target"))
    sources.check(report=report, trace=trace)
    if report is not None and not saved:
        options.setdefault("what_if", True)
    if saved:
        if packed:
            raise Error("an executable has fixed shapes, so its estimate takes no feeds")
        profile = saved.report()
    elif is_training:
        training, common = split(loaded, loss, optimizer, options)
        profile = _core.estimate_training(loaded, training, to_core(common, loaded), packed)
    else:
        profile = _core.estimate(loaded, to_core(options, loaded), packed)
    if report is not None:
        profile.write_page(report, sources.title, [], None)
    if trace is not None:
        profile.write_trace(trace)
    return parse_report(profile.json())
