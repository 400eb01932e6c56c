"""Language models: their speed from a config file, and their tokens from the same programs."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, Unpack, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tilewright import _core
from tilewright._errors import Error, Report, parse_report
from tilewright._files import PathLike, Sources, checked_path
from tilewright._options import FloatType, Options, count, number, to_core

CacheType = FloatType | Literal["int8", "int4", "fp8", "bfp8", "bfp4", "mxfp8", "mxfp4"]


class LanguageOptions(Options, total=False):
    """For type checkers: the rows of runtime/language/language_options.cc."""

    batch: int | None
    context: int | None
    kv_cache: CacheType | None
    prefill_chunk: int | None
    prompt_tokens: int | None
    new_tokens: int | None


def split_language(options: Mapping[str, object]) -> tuple[_core.LanguageOptions, Options]:
    """A language model's own options, and those of every model."""
    names = _core.language_option_names()
    own = {name: str(options[name]) for name in names if options.get(name) is not None}
    common = {name: value for name, value in options.items() if name not in names}
    return _core.LanguageOptions(own), cast(Options, common)


def _listed(what: str, values: Any) -> list[Any]:
    values = values.tolist() if hasattr(values, "tolist") else values
    if not isinstance(values, Iterable) or isinstance(values, str | bytes | Mapping):
        raise Error(f"{what} must be a list of token ids, not {type(values).__name__}")
    return list(values)


def _tokens(what: str, values: object) -> list[int]:
    return [count(f"each token id in {what}", value) for value in _listed(what, values)]


class LanguageModel:
    """A decoder, compiled once for prefill and once for decode. Its cache stays on the device.

    `model` is a Hugging Face folder, with or without its safetensors, or a config file, or an ONNX
    decoder with past key/value inputs.
    """

    def __init__(self, model: PathLike, **options: Unpack[LanguageOptions]) -> None:
        language, common = split_language(options)
        core_options = to_core(common)
        source = _core.open_language_source(checked_path("the model", model))
        self._sources = Sources(source, options.get("target"))
        self._model = _core.create_language_model(source, core_options, language)

    @property
    def compilations(self) -> int:
        """The programs that have been compiled. No length adds to them."""
        return self._model.compilations()

    @property
    def context(self) -> int:
        """The most tokens that a sequence can have."""
        return self._model.context()

    def estimate(
        self,
        prompt_tokens: int | None = None,
        new_tokens: int | None = None,
        *,
        report: PathLike | None = None,
        trace: PathLike | None = None,
    ) -> Report:
        """The report of a mean decode step, with the prompt's under "prefill". It needs no weights.

        Each count is 128 by default. `report` and `trace` are files for the page and the trace.
        """
        self._sources.check(report=report, trace=trace)
        profile = self._model.estimate(
            None if prompt_tokens is None else count("prompt_tokens", prompt_tokens, 1),
            None if new_tokens is None else count("new_tokens", new_tokens, 1),
        )
        if report is not None:
            self._write_page(profile, report)
        if trace is not None:
            profile.write_trace(trace)
        return parse_report(profile.json())

    def generate(
        self,
        ids: ArrayLike,
        max_new_tokens: int = 16,
        *,
        temperature: float | None = None,
        top_k: int | None = None,
        top_p: float | None = None,
        seed: int | None = None,
        end_tokens: Iterable[int] | None = None,
    ) -> list[Any]:
        """The new ids, up to and with an end token. A list of prompts gives a list for each.

        It is greedy, unless it is given a temperature above zero, top_k, top_p or a seed.
        """
        items = _listed("the prompt", ids)
        is_one = not items or np.ndim(items[0]) == 0
        answers = self._model.generate(
            [_tokens("a prompt", prompt) for prompt in ([items] if is_one else items)],
            count("max_new_tokens", max_new_tokens),
            None if temperature is None else number("temperature", temperature),
            None if top_k is None else count("top_k", top_k, 1),
            None if top_p is None else number("top_p", top_p),
            None if seed is None else count("seed", seed, bits=64),
            None if end_tokens is None else _tokens("end_tokens", end_tokens),
        )
        return answers[0] if is_one else answers

    def logits(self, ids: ArrayLike) -> NDArray[np.float32]:
        """[tokens, vocabulary]. Row i is for the token after ids[i]."""
        _, shape, data = self._model.logits(_tokens("the sequence", ids))["logits"]
        return np.frombuffer(data, np.float32).reshape(shape)

    def perplexity(self, ids: ArrayLike) -> float:
        """e to the mean of -log p, over all tokens but the first. Lower is better."""
        return self._model.perplexity(_tokens("the sequence", ids))

    def report(self) -> Report:
        """Of the last prefill and decode step that ran or, before any, an estimate."""
        return parse_report(self._model.report().json())

    def write_report(self, path: PathLike) -> None:
        """The same as a page. Its plots take a compile for each batch size."""
        self._write_page(self._model.report(), self._sources.result("the report", path))

    def write_trace(self, path: PathLike) -> None:
        """One decode step, for Perfetto."""
        self._model.report().write_trace(self._sources.result("the trace", path))

    def _write_page(self, profile: _core.Profile, path: PathLike) -> None:
        profile = self._model.with_what_ifs(profile)
        profile.write_language_page(path, self._sources.title, self._model.curves(profile))
