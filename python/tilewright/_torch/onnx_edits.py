"""Gives an exported model the names of its module, and saves it."""

import ast
import collections
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import onnx
import onnx_ir as ir
import torch
from onnx_ir import tensor_adapters

from tilewright._errors import Error

_SCOPES = "pkg.torch.onnx.name_scopes"
# Smaller weights stay in the model's own file.
_EXTERNAL_BYTES = 1024
# The key under which a traced op may carry the path of its module.
MODULE_ANNOTATION = "tilewright.module"


def _own(path: str) -> str:
    """The exporter saw the module as an attribute of a wrapper."""
    return path.removeprefix("module").removeprefix(".") if path.split(".")[0] == "module" else path


class Edits:
    def __init__(self, program: Any, module: torch.nn.Module) -> None:
        self._model = program.model
        self._graph = program.model.graph
        self._annotations = {
            node.name: node.meta.get("custom", {}).get(MODULE_ANNOTATION)
            for node in program.exported_program.graph.nodes
        }
        self._name_weights(module)
        for node in list(self._graph.all_nodes()):
            self._mend(node)

    def _name_weights(self, module: torch.nn.Module) -> None:
        """A tied weight becomes one initializer, with the first of its names."""
        first: dict[int, str] = {}
        names = {
            name: first.setdefault(id(value), name)
            for named in (module.named_parameters, module.named_buffers)
            for name, value in named(remove_duplicate=False)
        }
        values = list(self._graph.initializers.values())
        self._graph.initializers.clear()
        for value in values:
            name = names.get(_own(value.name), _own(value.name))
            if name in self._graph.initializers:
                value.replace_all_uses_with(
                    self._graph.initializers[name], replace_graph_outputs=True
                )
            else:
                value.name = name
                self._graph.initializers[name] = value

    def _mend(self, node: Any) -> None:
        if node.op_type == "Identity" and node.inputs[0].is_initializer():
            # The importer would take it for an equal but separate weight.
            if not node.outputs[0].is_graph_output():
                node.outputs[0].replace_all_uses_with(node.inputs[0])
                node.graph.remove(node, safe=True)
        elif node.op_type == "Dropout" and len(node.inputs) == 2:
            # The exporter leaves attention's dropout in inference mode.
            is_on = ir.node("Constant", [], {"value": ir.tensor(True, ir.DataType.BOOL)})
            node.prepend(is_on)
            node.resize_inputs(3)
            node.replace_input_with(2, is_on.outputs[0])

    def take_updates(self, buffers: Mapping[str, torch.Tensor]) -> dict[str, Any]:
        """The last outputs are the buffers' new values. Gives those that differ from the old."""
        updates = {}
        for name in reversed(list(buffers)):
            value = self._graph.outputs.pop()
            node = value.producer()
            if node.inputs[0] is self._graph.initializers.get(name):
                self._graph.remove(node, safe=True)
                continue
            updates[name] = value
            # The exporter drops one that forward writes and never reads.
            if name not in self._graph.initializers:
                first = tensor_adapters.TorchTensor(buffers[name], name)
                self._graph.register_initializer(ir.Value(name=name, const_value=first))
        return updates

    def name_ports(
        self,
        inputs: Mapping[str, Sequence[int | str]],
        outputs: Sequence[str],
        kept: Collection[str],
    ) -> None:
        """A weight gives way to a port of its name, unless it is one of `kept`."""
        graph = self._graph
        for i, value in enumerate(graph.outputs):
            if value.producer() is None or graph.outputs.index(value) < i:
                graph.append(copy := ir.node("Identity", [value]))
                graph.outputs[i] = copy.outputs[0]
                graph.outputs[i].type, graph.outputs[i].shape = value.type, value.shape
        for name in {*inputs, *outputs} & set(graph.initializers):
            if name in kept:
                raise Error(f"{name!r} names both a weight and an input or an output")
            graph.initializers[name].name = f"self.{name}"
        reserved = {*inputs, *outputs, *graph.initializers}
        for node in graph.all_nodes():
            for value in node.outputs:
                if value.name in reserved:
                    value.name += " inside"
        sizes: dict[str, Any] = {}
        for value, (name, shape) in zip(graph.inputs, inputs.items(), strict=True):
            sizes |= dict(zip(map(str, value.shape), shape, strict=True))
            value.name, value.shape = name, ir.Shape(shape)
        for value, name in zip(graph.outputs, outputs, strict=True):
            value.name = name
            if value.shape is not None:
                value.shape = ir.Shape(
                    [dim if isinstance(dim, int) else sizes.get(str(dim)) for dim in value.shape]
                )

    def name_nodes(self) -> None:
        """As in "layer1.0.conv1/Conv". The report takes the module from the scopes."""
        counts: collections.Counter[str] = collections.Counter()
        for node in self._graph.all_nodes():
            *scopes, call = ast.literal_eval(node.metadata_props.get(_SCOPES, "['']"))
            path = self._annotations.get(call) or _own(scopes[-1] if scopes else "")
            name = f"{path}/{node.op_type}" if path else node.op_type
            node.name = f"{name}_{counts[name]}" if counts[name] else name
            counts[name] += 1
            node.metadata_props.clear()
            node.metadata_props[_SCOPES] = repr([path, call])

    def weights(self, updates: Mapping[str, Any]) -> set[str]:
        """Drops those that nothing reads or updates."""
        for name, value in list(self._graph.initializers.items()):
            if not value.uses() and name not in updates:
                del self._graph.initializers[name]
        return set(self._graph.initializers)

    def save(self, path: Path, updates: Mapping[str, Any]) -> None:
        """Large weights go in a file beside it. Those on the meta device are left missing."""
        with (path.parent / "weights").open("wb") as file:
            for name, value in self._graph.initializers.items():
                tensor = value.const_value
                is_missing = getattr(tensor.raw, "is_meta", False)
                if is_missing or tensor.nbytes >= _EXTERNAL_BYTES:
                    place = ("on the meta device", 0) if is_missing else ("weights", file.tell())
                    value.const_value = ir.ExternalTensor(
                        *place, tensor.nbytes, tensor.dtype, shape=tensor.shape, name=name
                    )
                    if not is_missing:
                        file.write(tensor.tobytes())
        proto = ir.to_proto(self._model)
        del proto.graph.value_info[:]
        if updates:
            bindings = proto.training_info.add().update_binding
            for name, value in updates.items():
                bindings.add(key=name, value=value.name)
        onnx.save(proto, path)
