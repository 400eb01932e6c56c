"""Fit and cycles, with no values computed."""

from collections.abc import Mapping
from typing import Unpack

from numpy.typing import ArrayLike

from tilewright import _core
from tilewright._errors import Error, Report, parse_report
from tilewright._executable import open_executable
from tilewright._files import PathLike, Sources
from tilewright._model import Loaded, ModelLike, load
from tilewright._options import to_core
from tilewright._ports import pack_feeds
from tilewright._training_options import OptionsWithTraining
from tilewright._training_setup import LossLike, OptimizerLike, set_up


def estimate(
    model: ModelLike,
    loss: LossLike = None,
    optimizer: OptimizerLike = None,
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
    if report is not None and not saved:
        options.setdefault("what_if", True)
    setup = set_up(model, loss, optimizer, options, to_estimate=True) if is_training else None
    if setup:
        opened = setup.loaded
    else:
        opened = Loaded(saved.model()) if saved else load(model, options, to_estimate=True)
    loaded = opened.model
    packed = pack_feeds(loaded, feeds)
    opened.check_sizes(packed, setup.micro_batches if setup else 1)
    sources = Sources(loaded, options.get("target"))
    sources.check(report=report, trace=trace)
    if saved:
        if packed:
            raise Error("an executable has fixed shapes, so its estimate takes no feeds")
        profile = saved.report()
    elif setup:
        common = to_core(setup.common, loaded)
        profile = _core.estimate_training(loaded, setup.training, common, packed)
    else:
        profile = _core.estimate(loaded, to_core(options, loaded), packed)
    if report is not None:
        profile.write_page(report, sources.title, [], None)
    if trace is not None:
        profile.write_trace(trace)
    return parse_report(profile.json())
