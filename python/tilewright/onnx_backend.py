"""Tilewright as an ONNX backend, for onnx.backend.test. Keywords are the session's options."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx.backend import base

from tilewright._errors import Error
from tilewright._session import InferenceSession

# The test runner passes these on with the options.
_RUNNER_KEYS = ("rtol", "atol")


def _from_proto(value: Any) -> Any:
    if isinstance(value, onnx.SequenceProto):
        return onnx.numpy_helper.to_list(value)
    if isinstance(value, onnx.OptionalProto):
        return onnx.numpy_helper.to_optional(value)
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


class BackendRep(base.BackendRep):
    def __init__(self, session: InferenceSession) -> None:
        self.session = session

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes a dict by name, a list in the model's order, or one array."""
        if not isinstance(inputs, Mapping):
            values = inputs if isinstance(inputs, Sequence) else [inputs]
            names = [one.name for one in self.session.get_inputs()]
            if len(values) != len(names):
                raise Error(f"the model takes {len(names)} inputs, {names}, not {len(values)}")
            inputs = dict(zip(names, values, strict=True))
        feeds = {name: _from_proto(value) for name, value in inputs.items()}
        outputs = base.namedtupledict("Outputs", [one.name for one in self.session.get_outputs()])
        return outputs(*self.session.run(None, feeds))


def supports_device(device: str) -> bool:
    """The simulator runs on the CPU."""
    return device.split(":")[0] == "CPU"


def prepare(model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> BackendRep:
    if not supports_device(device):
        raise Error(f'the device must be "CPU", not {device!r}')
    options = {key: value for key, value in kwargs.items() if key not in _RUNNER_KEYS}
    return BackendRep(InferenceSession(model, **options))


def run_model(
    model: onnx.ModelProto, inputs: Any, device: str = "CPU", **kwargs: Any
) -> tuple[Any, ...]:
    return prepare(model, device, **kwargs).run(inputs)


def run_node(
    node: onnx.NodeProto,
    inputs: Any,
    device: str = "CPU",
    outputs_info: object = None,
    opset_version: int | None = None,
    **kwargs: Any,
) -> tuple[Any, ...]:
    """Runs one node on a list of arrays, one for each input that it names."""
    names = list(filter(None, node.input))
    if len(inputs) != len(names):
        raise Error(f"the node takes {len(names)} inputs, {names}, not {len(inputs)}")
    feeds = dict(zip(names, map(np.asarray, inputs), strict=True))
    declared = [
        onnx.helper.make_tensor_value_info(
            name, onnx.helper.np_dtype_to_tensor_dtype(value.dtype), value.shape
        )
        for name, value in feeds.items()
    ]
    results = [onnx.ValueInfoProto(name=name) for name in node.output if name]
    opset = onnx.helper.make_opsetid("", opset_version or onnx.defs.onnx_opset_version())
    model = onnx.helper.make_model(
        onnx.helper.make_graph([node], "node", declared, results), opset_imports=[opset]
    )
    return run_model(onnx.shape_inference.infer_shapes(model), feeds, device, **kwargs)
