"""What a precision does to each layer."""

import warnings
from collections.abc import Mapping
from typing import Any, Unpack

from numpy.typing import ArrayLike

from tilewright import _core
from tilewright._errors import Report, parse_report
from tilewright._files import PathLike, Sources
from tilewright._model import ModelLike, ModelOptions, load
from tilewright._options import Options, number, to_core
from tilewright._ports import pack_feeds


def _with_wide_layers(options: Options, layers: list[Report]) -> dict[str, Any]:
    """`precision` and `weights`, with entries for the layers after those that they have."""
    wide = {
        "precision": {layer["name"]: layer["precision"] for layer in layers if layer["precision"]},
        "weights": {name: "none" for layer in layers for name in layer["weights"]},
    }
    changed = {}
    for option, entries in wide.items():
        given: Any = options.get(option)
        if entries:
            before = given if isinstance(given, Mapping) else {"*": given} if given else {}
            given = {glob: one for glob, one in before.items() if glob not in entries} | entries
        changed[option] = given
    return changed


def compare(
    model: ModelLike,
    feeds: Mapping[str, ArrayLike] | None = None,
    *,
    tolerance: float | None = None,
    max_error: float | None = None,
    report: PathLike | None = None,
    **options: Unpack[ModelOptions],
) -> Report:
    """Each layer's error against fp32, with `precision` or `weights`; by default, in fp16.

    Inputs that are not fed get random values from `seed`. docs/precision.md has the keys.
    `report` is a file for the page, with the errors after fit and cycles. With `max_error`, the
    key `suggestion` has the layers to keep wide, and its `options` are those that do so.
    """
    if not options.get("weights"):
        options.setdefault("precision", "fp16")
    opened = load(model, options)
    loaded = opened.model
    core_options = to_core(options, loaded)
    packed = pack_feeds(loaded, feeds)
    opened.check_sizes(packed)
    sources = Sources(loaded, options.get("target"))
    sources.check(report=report)
    comparison, random = _core.compare(
        loaded,
        core_options,
        packed,
        None if tolerance is None else number("the tolerance", tolerance),
        None if max_error is None else number("max_error", max_error),
    )
    if random:
        seed = options.get("seed", 0)
        warnings.warn(f"using random values, from seed {seed}, for {random}", stacklevel=2)
    if report is not None:
        profile = _core.estimate(loaded, core_options, packed)
        profile.write_page(report, sources.title, [], comparison)
    result = parse_report(comparison.json())
    if suggestion := result.get("suggestion"):
        suggestion["options"] = _with_wide_layers(options, suggestion["layers"])
    return result
