"""What a precision does to each layer."""

import warnings
from collections.abc import Mapping
from typing import Unpack

from numpy.typing import ArrayLike

from tilewright import _core
from tilewright._errors import Report, parse_report
from tilewright._files import PathLike, Sources
from tilewright._model import ModelLike, load
from tilewright._options import Options, number, to_core
from tilewright._ports import pack_feeds


def compare(
    model: ModelLike,
    feeds: Mapping[str, ArrayLike] | None = None,
    *,
    tolerance: float | None = None,
    report: PathLike | None = None,
    **options: Unpack[Options],
) -> Report:
    """Each layer's error against fp32, in `precision`, which is fp16 by default.

    Inputs that are not fed get random values from `seed`. docs/precision.md has the keys.
    `report` is a file for the page, with the errors after fit and cycles.
    """
    options.setdefault("precision", "fp16")
    loaded, core_options = load(model), to_core(options)
    packed = pack_feeds(loaded, feeds)
    sources = Sources(loaded, options.get("target"))
    sources.check(report=report)
    comparison, random = _core.compare(
        loaded,
        core_options,
        packed,
        None if tolerance is None else number("the tolerance", tolerance),
    )
    if random:
        seed = options.get("seed", 0)
        warnings.warn(f"using random values, from seed {seed}, for {random}", stacklevel=2)
    if report is not None:
        profile = _core.estimate(loaded, core_options, packed)
        profile.write_page(report, sources.title, [], comparison)
    return parse_report(comparison.json())
