"""The backend of torch.compile(module, backend="tilewright"), for inference."""

import collections
import re
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from tilewright import _core, _recording
from tilewright._arrays import unpack_all
from tilewright._errors import Error
from tilewright._options import to_core
from tilewright._ports import pack_feeds
from tilewright._torch.export import Exported
from tilewright._torch.onnx_edits import MODULE_ANNOTATION
from tilewright._torch.tensors import to_array

# One graph may serve many equal layers, each with its own weights, and several shapes.
_MAX_SESSIONS = 128


def _dotted(source: str) -> str:
    """Turns L['self']._modules['fc']._parameters['weight'] into fc.weight."""
    words = re.findall(r"\w+", source)[2:]
    return ".".join(x for x in words if x not in ("_modules", "_parameters", "_buffers"))


def _annotate(graph: Any) -> None:
    """The ops that the exporter traces from a node inherit its annotation."""
    for node in graph.graph.nodes:
        if scopes := list(node.meta.get("nn_module_stack", {}).values()):
            node.meta.setdefault("custom", {})[MODULE_ANNOTATION] = _dotted(scopes[-1][0])


@dataclass(frozen=True)
class _Layout:
    """How a result lies in memory, which the code after a graph break may depend on."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int

    @staticmethod
    def of(x: torch.Tensor) -> "_Layout":
        return _Layout(tuple(x.shape), x.stride(), x.storage_offset())

    def view_of(self, base: torch.Tensor) -> torch.Tensor:
        return base.as_strided(self.shape, self.strides, base.storage_offset() + self.offset)

    def filled(self, values: torch.Tensor) -> torch.Tensor:
        if 0 in self.strides:  # It repeats elements.
            return values
        return torch.empty_strided(self.shape, self.strides, dtype=values.dtype).copy_(values)


class _Bound(torch.nn.Module):  # type: ignore[misc]
    """A graph with its weights as buffers.

    It returns the tensors that hold the results, and the arguments that it has changed. `results`
    makes the graph's own results of those.
    """

    def __init__(self, graph: Any, arguments: Sequence[Any], weights: Mapping[int, str]) -> None:
        super().__init__()
        self._graph: Callable[[], Any] = lambda: graph
        self._weights = weights
        found: dict[str, Any] = {}
        self._found: Callable[[], dict[str, Any]] = lambda: (
            found
        )  # The exporter restores attributes after tracing.
        self._constants = [None if isinstance(x, torch.Tensor) else x for x in arguments]
        for at, name in weights.items():
            *path, last = name.split(".")
            owner: Any = self
            for part in path:
                if part not in owner._modules:
                    owner._modules[part] = torch.nn.Module()
                owner = owner._modules[part]
            owner._buffers[last] = arguments[at].detach()

    def forward(self, input: Mapping[int, torch.Tensor]) -> Any:
        given = dict(input) | {at: self.get_buffer(name) for at, name in self._weights.items()}
        copies = {at: x.clone() for at, x in given.items()}
        versions = {at: x._version for at, x in copies.items()}
        arguments = [copies.get(at, x) for at, x in enumerate(self._constants)]
        with torch.fx.traceback.preserve_node_meta():
            results = torch.fx.Interpreter(self._graph()).run(*arguments)
        # A view of an argument or of another result stays one.
        roots = [x._base if torch.is_tensor(x) and x._base is not None else x for x in results]
        owners = {id(x): at for at, x in copies.items() if x.stride() == given[at].stride()}
        held: dict[str, torch.Tensor] = {}
        places: list[tuple[int | str | None, Any]] = []
        for i, (x, root) in enumerate(zip(results, roots, strict=True)):
            sharers = [k for k, other in enumerate(roots) if other is root]
            if not torch.is_tensor(x):
                places.append((None, x))
            elif id(root) in owners:
                places.append((owners[id(root)], _Layout.of(x)))
            elif len(sharers) > 1:
                held[str(sharers[0])] = root
                places.append((str(sharers[0]), _Layout.of(x)))
            else:
                held[str(i)] = x
                places.append((str(i), None))
        self._found().update(places=places, layouts={key: _Layout.of(x) for key, x in held.items()})
        return held, {at: x for at, x in copies.items() if x._version != versions[at]}

    def results(self, held: Mapping[str, torch.Tensor], arguments: Sequence[Any]) -> list[Any]:
        owners: dict[int | str, Any] = dict(enumerate(arguments))
        owners |= {
            key: layout.filled(held[key]) for key, layout in self._found()["layouts"].items()
        }
        return [
            how if key is None else owners[key] if how is None else how.view_of(owners[key])
            for key, how in self._found()["places"]
        ]


class _NoBackward(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(_context: Any, result: torch.Tensor, *_sources: torch.Tensor) -> torch.Tensor:
        return result.detach()

    @staticmethod
    def backward(*_: Any) -> None:
        raise Error("the backend is for inference. To train a module, use tw.TrainingSession")


class _Graph:
    """Compiles for each new set of shapes and weights."""

    def __init__(self, graph: Any, options: Any) -> None:
        _annotate(graph)
        self._graph, self._options = graph, options
        self._sessions: collections.OrderedDict[Any, tuple[Exported, _core.Session]]
        self._sessions = collections.OrderedDict()
        self._requires_grad = [
            getattr(getattr(node, "meta", {}).get("example_value"), "requires_grad", False)
            for node in graph.graph.output_node().args[0]
        ]
        self._weights: dict[int, str] = {}
        for at, node in enumerate(graph.graph.find_nodes(op="placeholder")):
            source = getattr(getattr(node.meta.get("grapharg"), "source", None), "name", "")
            if "._parameters[" in source or "._buffers[" in source:
                name = _dotted(source)
                self._weights[at] = f"{name}_{at}" if name in self._weights.values() else name

    def _key_of(self, at: int, value: Any) -> Any:
        if not isinstance(value, torch.Tensor):
            return value
        if at not in self._weights:
            return value.shape, value.stride(), value.dtype
        # A tensor's version doesn't count the writes through its `data`.
        array = np.ascontiguousarray(to_array(self._weights[at], value))
        return value.shape, value.dtype, zlib.crc32(array.reshape(-1).view(np.uint8).data)

    def __call__(self, *arguments: Any) -> Any:
        tensors = {at: x for at, x in enumerate(arguments) if isinstance(x, torch.Tensor)}
        weights = {at: name for at, name in self._weights.items() if at in tensors}
        fed = {at: x for at, x in tensors.items() if at not in weights}
        key = tuple(self._key_of(at, value) for at, value in enumerate(arguments))
        if key not in self._sessions:
            with torch.inference_mode(False):
                bound = _Bound(self._graph, arguments, weights)
                exported = Exported(bound, (fed,), {}, tracks=True)
            options = to_core(self._options, exported.model)
            self._sessions[key] = exported, _core.create_session(exported.model, options)
            if len(self._sessions) > _MAX_SESSIONS:
                self._sessions.popitem(last=False)
        self._sessions.move_to_end(key)
        exported, session = self._sessions[key]
        outputs, _ = session.run(pack_feeds(exported.model, {"input": fed}))
        _recording.note_run(session)
        held, changed = exported.result_of(unpack_all(outputs))
        places = [x.untyped_storage().data_ptr() for x in tensors.values()]
        if any(places.count(tensors[at].untyped_storage().data_ptr()) > 1 for at in changed):
            raise Error(
                "a graph writes to a tensor in place, and also takes another view of it. "
                "Clone one of them before the graph break"
            )
        with torch.no_grad():
            for at, value in changed.items():
                tensors[at].copy_(value)
        sources = [x for x in tensors.values() if x.requires_grad and torch.is_grad_enabled()]
        return [
            _NoBackward.apply(x, *sources) if sources and wants and not x.requires_grad else x
            for x, wants in zip(
                exported.module.results(held, arguments), self._requires_grad, strict=True
            )
        ]


def compile_graph(
    graph: Any, _example_inputs: Sequence[Any], options: Any = None, **others: Any
) -> Callable[..., Any]:
    """`options` are those of an InferenceSession."""
    if others:
        raise Error(f"the backend takes options, but no {min(others)}")
    to_core({name: value for name, value in (options or {}).items() if name != "calibration"})  # type: ignore[arg-type]
    # Or Dynamo would trace the exporter too.
    return torch.compiler.disable(_Graph(graph, options or {}).__call__)  # type: ignore[no-any-return]
