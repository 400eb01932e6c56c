"""The axes of a module's inputs that stay open, and the sizes for which its export holds."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from tilewright._errors import Error

# By input and axis, a name for the size, as for torch.onnx.export.
DynamicAxes = Mapping[str, Mapping[int, str]]


def _checked(tensors: Mapping[str, Any], axes: object) -> dict[tuple[str, int], str]:
    if not isinstance(axes, Mapping) or not all(isinstance(x, Mapping) for x in axes.values()):
        raise Error(f'dynamic_axes is written as in {{"x": {{0: "batch"}}}}, not {axes!r}')
    names = {}
    for name, own in axes.items():
        if name not in tensors:
            raise Error(f"dynamic_axes has {name!r}, but the inputs are {list(tensors)}")
        rank = tensors[name].dim()
        for axis, size in own.items():
            if axis not in range(-rank, rank):
                raise Error(f"dynamic_axes has axis {axis!r} of {name!r}, which has {rank} axes")
            names[name, axis % rank] = str(size)
    return names


def _is_about_strides(guard: Any) -> bool:
    """PyTorch's own code asks if a size is one to choose strides, which ONNX doesn't have."""
    place = guard.sloc.framework_loc
    is_pytorchs = getattr(place, "filename", "").startswith(os.path.dirname(torch.__file__))
    return is_pytorchs and guard.expr.func.__name__ == "Unequality" and guard.expr.rhs == 1


def _is_open(size: Any) -> bool:
    if not isinstance(size, torch.SymInt) or not size.node.expr.free_symbols:
        return False
    # A size that must be one keeps its symbol.
    return not any(
        guard.expr.is_Equality and guard.expr.args == (size.node.expr, 1)
        for guard in size.node.shape_env.guards
    )


class OpenAxes:
    """By default, axis 0 of each input stays open if the module allows it."""

    def __init__(self, tensors: Mapping[str, Any], asked: DynamicAxes | None) -> None:
        self._shapes = {name: x.shape for name, x in tensors.items()}
        self._asked = {} if asked is None else _checked(tensors, asked)
        first_axes = [(name, 0) for name, shape in self._shapes.items() if shape]
        self._open = first_axes if asked is None else list(self._asked)
        self.wanted = [
            {axis: torch.export.Dim.AUTO for own, axis in self._open if own == name} or None
            for name in tensors
        ]
        self.names: dict[tuple[str, int], str] = {}
        self._symbols: dict[tuple[str, int], Any] = {}
        self._guards: list[Any] = []
        self._passed: set[tuple[int, ...]] = set()

    def settle(self, traced: Any) -> None:
        """Learns which axes the exporter has left open."""
        users = set(traced.graph_signature.user_inputs)
        fakes = [node.meta["val"] for node in traced.graph.nodes if node.name in users]
        shapes = {name: fake.shape for name, fake in zip(self._shapes, fakes, strict=True)}
        by_symbol: dict[Any, str] = {}
        for name, axis in self._open:
            size = shapes[name][axis]
            if _is_open(size):
                symbol = self._symbols[name, axis] = size.node.expr
                usual = f"{name}_rows" if by_symbol else "batch"
                self.names[name, axis] = self._asked.get(
                    (name, axis), by_symbol.setdefault(symbol, usual)
                )
                shape_env = size.node.shape_env
                guards = [guard for guard in shape_env.guards if not _is_about_strides(guard)]
                self._guards = [shape_env.replace(guard.expr) for guard in guards]
            elif int(size) != self._shapes[name][axis]:
                raise Error(f"the module fixes axis {axis} of {name!r} at {int(size)}")

    def declared(self) -> dict[str, list[int | str]]:
        """Each input's shape, with the names of its open axes."""
        return {
            name: [self.names.get((name, axis), size) for axis, size in enumerate(shape)]
            for name, shape in self._shapes.items()
        }

    def doubled(self, tensors: Mapping[str, Any]) -> dict[str, Any] | None:
        """The example with two in place of each size of one that should have stayed open."""
        fixed = [place for place in self._open if place not in self.names]
        if not any(self._shapes[name][axis] == 1 for name, axis in fixed):
            return None
        larger = dict(tensors)
        for name, axis in self._open:
            if self._shapes[name][axis] == 1:
                larger[name] = larger[name].repeat_interleave(2, axis)
        return larger

    def require_asked(self) -> None:
        for name, axis in self._asked.keys() - self.names.keys():
            raise Error(f"the module fixes axis {axis} of {name!r} at {self._shapes[name][axis]}")

    def example_sizes(self) -> dict[str, int]:
        return {size: self._shapes[name][axis] for (name, axis), size in self.names.items()}

    def check(self, shapes: Mapping[str, Sequence[int]], dims: Mapping[str, int]) -> None:
        """Raises if the module would take another path at these sizes than with its example."""
        sizes = {
            symbol: shapes[name][axis]
            if len(shapes.get(name, ())) > axis
            else dims.get(self.names[name, axis], self._shapes[name][axis])
            for (name, axis), symbol in self._symbols.items()
        }
        if tuple(sizes.values()) in self._passed:
            return
        for guard in self._guards:
            if guard.subs(sizes) == False:  # noqa: E712 (It may be neither.)
                text = str(guard)
                for place, symbol in self._symbols.items():
                    text = text.replace(str(symbol), self.names[place])
                raise Error(
                    f"the module was exported for sizes where {text}, and may do otherwise at "
                    "these. Give an example of these sizes"
                )
        self._passed.add(tuple(sizes.values()))
