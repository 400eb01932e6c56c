"""Models that PyTorch exported or that keep their data elsewhere, trained and exported."""

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from onnx import helper, numpy_helper
from onnx_models import floats, parse

import tilewright as tw


def step_and_export(model, feeds, path):
    loss = tw.MeanSquaredError("y")
    trainer = tw.TrainingSession(model, loss, tw.SGD(lr=0.1), target="tiny", checked=True)
    trainer.step(feeds)
    trainer.export_onnx(path)
    onnx.checker.check_model(path, full_check=True)
    return trainer.weights(), onnxruntime.InferenceSession(path).run(["y"], {"x": feeds["x"]})[0]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("opset", "training"), [(13, True), (17, True), (17, False)])
def test_new_batch_norms_train_apart_though_they_start_equal(opset, training, tmp_path):
    torch.manual_seed(0)
    norms = [torch.nn.BatchNorm1d(3), torch.nn.BatchNorm1d(3)]
    net = torch.nn.Sequential(norms[0], torch.nn.Tanh(), norms[1]).train(training)
    feeds = {"x": floats(8, 3), "targets": floats(8, 3, seed=1)}
    x, targets = map(torch.from_numpy, feeds.values())
    torch.onnx.export(
        net,
        (x,),
        tmp_path / "new.onnx",
        input_names=["x"],
        output_names=["y"],
        opset_version=opset,
        training=torch.onnx.TrainingMode.PRESERVE,
        do_constant_folding=False,
        dynamo=False,
    )
    weights, y = step_and_export(tmp_path / "new.onnx", feeds, tmp_path / "trained.onnx")

    # Tracing has moved the statistics, before or after they were written.
    written = onnx.load(tmp_path / "new.onnx").graph.initializer
    net.load_state_dict({t.name: torch.tensor(numpy_helper.to_array(t)) for t in written}, False)
    before = [norm.running_var.clone() for norm in norms]
    torch.nn.functional.mse_loss(net(x), targets).backward()
    torch.optim.SGD(net.parameters(), lr=0.1).step()
    for norm, old in zip(norms, before, strict=True):
        if training:  # ONNX adds the batch's biased variance, and PyTorch the unbiased.
            norm.running_var = 0.9 * old + (norm.running_var - 0.9 * old) * 7 / 8
    assert len(weights) == 8
    for name, weight in weights.items():
        np.testing.assert_allclose(weight, net.state_dict()[name], atol=1e-6, err_msg=name)
    np.testing.assert_allclose(y, net.eval()(x).detach(), atol=1e-5)


def test_external_data_is_folded_in(tmp_path):
    graph = """g (float[2, 3] x) => (float[2, 3] y) <float scale = {0.5}> {
        offset = DequantizeLinear(packed, scale)
        scaled = Mul(x, w)
        y = Add(scaled, offset)
    }"""
    model = parse(graph, opset=21)
    model.graph.initializer.append(numpy_helper.from_array(floats(3), "w"))
    packed = helper.make_tensor("packed", onnx.TensorProto.INT4, [3], b"\xe1\x07", raw=True)
    model.graph.initializer.append(packed)
    onnx.save(model, tmp_path / "new.onnx", save_as_external_data=True, size_threshold=0)
    feeds = {"x": floats(2, 3), "targets": floats(2, 3, seed=1)}
    weights, y = step_and_export(tmp_path / "new.onnx", feeds, tmp_path / "elsewhere/trained.onnx")
    np.testing.assert_allclose(y, feeds["x"] * weights["w"] + [0.5, -1, 3.5], atol=1e-6)
