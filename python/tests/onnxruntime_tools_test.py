"""Small networks, after each of onnxruntime's optimisers and quantisers."""

import numpy as np
import onnx
import pytest
import torch
import transformers
from torch import nn

import tilewright as tw
from benchmarks import onnxruntime_tools as tools
from benchmarks import zoo


class Branches(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Conv2d(3, 8, 3, padding=1), nn.Conv2d(8, 8, 3, padding=1)
        self.head = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 5))

    def forward(self, x):
        x = nn.functional.max_pool2d(self.first(x).relu(), 2)
        y = nn.functional.leaky_relu(self.second(x) + x)
        y = torch.cat([y * x.sigmoid(), nn.functional.avg_pool2d(y, 3, 1, 1)], 1)
        return self.head(nn.functional.adaptive_avg_pool2d(y, 1).flatten(1))


def bert():
    sizes = {"hidden_size": 32, "num_attention_heads": 2, "intermediate_size": 64}
    config = transformers.BertConfig(
        vocab_size=50, num_hidden_layers=1, attn_implementation="eager", **sizes
    )
    model = transformers.BertModel(config)
    # Biases start as equal zeros, which would hide their use.
    for weight in model.parameters():
        weight.data += torch.randn_like(weight) / 50
    return zoo.text(model)


MODELS = {
    "cnn": lambda: (Branches(), {"x": torch.randn(2, 3, 8, 8)}),
    "bert": bert,
    "lstm": lambda: (nn.LSTM(6, 8, bidirectional=True), {"x": torch.randn(4, 1, 6)}),
}


@pytest.mark.parametrize(
    ("name", "steps", "ops", "tolerance"),
    [
        ("cnn", "extended", "FusedConv FusedGemm", 1e-5),
        ("cnn", "QOperator", "QGemm QLinearAdd QLinearMul QLinearConcat QLinearSigmoid", 0),
        ("cnn", "QDQ extended", "QGemm QLinearGlobalAveragePool", 0),
        ("bert", "extended", "FusedMatMul", 1e-5),
        ("bert", "fused", "SkipLayerNormalization", 1e-5),
        ("bert", "four_bit", "MatMulNBits GatherBlockQuantized", 1e-5),
        # One activation that rounds the other way moves the result by about this much.
        ("bert", "dynamic extended", "DynamicQuantizeMatMul MatMulIntegerToFloat", 2e-3),
        ("lstm", "dynamic", "DynamicQuantizeLSTM", 2e-3),
    ],
)
def test_a_file_that_the_tools_wrote_agrees_with_onnxruntime(name, steps, ops, tolerance, tmp_path):
    torch.manual_seed(0)
    module, inputs = MODELS[name]()
    feeds = {key: x.numpy() for key, x in inputs.items()}
    path = tmp_path / "model.onnx"
    path.write_bytes(zoo.export_bytes(module, inputs))
    for step in steps.split():
        if step in ("QOperator", "QDQ"):
            path = tools.static(path, tmp_path, [feeds], step)
        else:
            path = getattr(tools, step)(path, tmp_path)
    assert tools.own_ops(path) >= set(ops.split())
    session = tw.InferenceSession(path, checked=True)
    ours, its_own = tools.differences(path, feeds, session.run(None, feeds)[0])
    assert ours <= max(its_own, tolerance)
    assert session.report()["host_ops"] == []


def test_external_data_of_length_zero_has_its_tensors_size(tmp_path):
    model = onnx.parser.parse_model(
        '<ir_version: 10, opset_import: ["": 18]> g (float[2] x) => (float[2] y) { y = Add(x, w) }'
    )
    w = model.graph.initializer.add(name="w", data_type=onnx.TensorProto.FLOAT, dims=[2])
    w.data_location = onnx.TensorProto.EXTERNAL
    w.external_data.add(key="location", value="w.bin")
    w.external_data.add(key="length", value="0")
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    (tmp_path / "w.bin").write_bytes(np.float32([10, 20]).tobytes())
    assert tw.InferenceSession(tmp_path / "m.onnx").run(None, {"x": [1, 2]})[0].tolist() == [11, 22]
