"""Training through masks, quantisers and constants, and steps that must not be kept."""

import warnings

import ml_dtypes
import numpy as np
import onnx
import pytest
import torch
from onnx_models import floats, parse, with_weights

import tilewright as tw


def session(model, loss="loss", rate=1.0, **options):
    return tw.TrainingSession(model, loss, tw.SGD(lr=rate), target="tiny", checked=True, **options)


def gradient(nodes, w, opset=21, inputs="", **feeds):
    model = parse(
        f"""g (float{list(w.shape)} x{inputs}) => (float loss) {{
        {nodes}
        weighted = Mul(y, x) loss = ReduceSum<keepdims = 0>(weighted) }}""",
        opset,
    )
    trainer = session(with_weights(model, w=w), trainable=["w"])
    trainer.step({"x": floats(*w.shape)} | feeds)
    return w - trainer.weights()["w"]


def test_a_constant_row_has_a_finite_gradient_through_the_norms():
    w = np.float32([[0, 0, 0], [3, 1, 2]])
    for node in ("MeanVarianceNormalization<axes = [1]>(w)", "LpNormalization(w)"):
        assert np.isfinite(gradient(f"y = {node}", w)).all()


@pytest.mark.parametrize(
    "nodes",
    [
        "y = Attention(w, w, w, mask)",
        """t = Transpose<perm = [0, 1, 3, 2]>(w) s = MatMul(w, t)
           half = Constant<value_float = 0.5>() zero = Constant<value_float = 0.0>()
           low = Log(zero) bias = Where(mask, zero, low) scaled = Mul(s, half)
           masked = Add(scaled, bias) p = Softmax(masked) bad = IsNaN(p)
           safe = Where(bad, zero, p) y = MatMul(safe, w)""",
    ],
)
def test_a_wholly_masked_row_adds_no_gradient(nodes):
    w, mask = floats(1, 1, 3, 4, seed=1), np.bool_([[0, 0, 0], [0, 1, 0], [0, 1, 1]])
    own = torch.tensor(w, requires_grad=True)
    y = torch.nn.functional.scaled_dot_product_attention(own, own, own, torch.tensor(mask))
    y.backward(torch.tensor(floats(1, 1, 3, 4)))
    ours = gradient(nodes, w, 23, ", bool[3, 3] mask", mask=mask)
    np.testing.assert_allclose(ours, own.grad, atol=1e-5)


@pytest.mark.parametrize(
    ("zero", "kept"),
    [
        (np.int8(0), [1, 1, 0, 0]),
        (np.uint8(0), [1, 0, 1, 0]),
        (ml_dtypes.float8_e4m3fn(0), [1, 1, 1, 0]),
    ],
)
def test_the_gradient_passes_straight_through_views_between_a_pair_of_quantisers(zero, kept):
    model = parse(
        """g (float[2, 2] x) => (float loss) <float scale = {0.01}> {
        q = QuantizeLinear(w, scale, zero) t = Transpose(q) y = DequantizeLinear(t, scale, zero)
        weighted = Mul(y, x) loss = ReduceSum<keepdims = 0>(weighted) }""",
        opset=21,
    )
    w, x = np.float32([[0.123, -0.5], [2, 9]]), floats(2, 2)
    trainer = session(with_weights(model, w=w, zero=np.array(zero)))
    trainer.step({"x": x})
    np.testing.assert_allclose(
        w - trainer.weights()["w"], x.T * np.reshape(kept, (2, 2)), atol=1e-6
    )


def test_the_gradient_passes_straight_through_a_dynamic_quantiser():
    nodes = "q, scale, zero = DynamicQuantizeLinear(w) y = DequantizeLinear(q, scale, zero)"
    np.testing.assert_allclose(gradient(nodes, floats(3, 4, seed=1)), floats(3, 4), atol=1e-6)


def picking(last, rows=3):
    model = parse(f"""g (float[{rows}, 1] x, bool[{rows}] mask) => (float loss)
        <float[1, 1] w = {{1}}> {{
        h = MatMul(x, w) picked = Compress<axis = 0>(h, mask) squares = Mul(picked, picked)
        {last}
    }}""")
    return model


def test_picks_whose_counts_do_not_broadcast_fail_the_step():
    trainer = session(picking("[odd] d = Sub(h, picked) loss = ReduceSum<keepdims = 0>(d)"))
    x = np.float32([[1], [2], [4]])
    with pytest.raises(tw.Error, match=r'"odd".* out of range'):
        trainer.step({"x": x, "mask": np.bool_([1, 1, 0])})
    assert trainer.step({"x": x, "mask": np.bool_([1, 0, 0])})["loss"] == 4


@pytest.mark.parametrize(
    "nodes",
    [
        "s = Constant<value_ints = [3, -1]>() wide = Tile(picked, thrice) y = Reshape(wide, s)",
        "wide = Tile(picked, thrice) y = Squeeze(wide)",
        """other = Not(mask) rest = Compress<axis = 0>(h, other) a = Shape(picked) b = Shape(rest)
           n = Sub(a, b) ones = ConstantOfShape(n) y = Add(ones, w)""",
    ],
)
def test_a_shape_that_the_padding_would_falsify_is_refused(nodes):
    model = picking(f"""thrice = Constant<value_ints = [1, 3]>() {nodes}
        loss = ReduceSum<keepdims = 0>(y)""")
    with pytest.raises(tw.Error, match=r'"(y|ones)".* depends on'):
        session(model).step({"x": floats(3, 1), "mask": np.bool_([1, 0, 0])})


def test_each_micro_batch_has_a_mask_of_its_own():
    trainer = session(picking("loss = ReduceMean<keepdims = 0>(squares)"), rate=0.1, accumulation=2)
    feeds = {"x": np.float32([[2], [7], [9], [1], [5], [3]]), "mask": np.bool_([1, 0, 0, 1, 0, 1])}
    assert trainer.step(feeds)["loss"] == pytest.approx(4.5)
    np.testing.assert_allclose(trainer.weights()["w"], [[0.1]], rtol=1e-5)


@pytest.mark.parametrize("rows", [1, 3])
def test_a_mask_may_pick_nothing(rows):
    feeds = {"x": np.full((rows, 1), 2, "f"), "mask": np.zeros(rows, bool)}
    trainer = session(picking("loss = ReduceSum<keepdims = 0>(squares)", rows), rate=0.1)
    assert (trainer.step(feeds)["loss"], trainer.weights()["w"]) == (0, 1)
    assert trainer.step(feeds | {"mask": np.arange(rows) == 0})["loss"] == 4
    with pytest.raises(tw.Error, match="the loss is NaN"):  # As in PyTorch.
        session(picking("loss = ReduceMean<keepdims = 0>(squares)", rows)).step(feeds)


@pytest.mark.parametrize(
    "nodes",
    [
        "last = Constant<value_int = -1>() y = Gather(squares, last)",
        "y = Concat<axis = 0>(squares, h)",
        "one = Constant<value_ints = [1]>() y, at = TopK<axis = 0>(squares, one)",
        "t = Transpose(squares) y = MatMul(squares, t)",
        "zero = Constant<value_int = 0>() y = CumSum<reverse = 1>(squares, zero)",
    ],
)
def test_an_op_that_would_see_the_padding_is_refused(nodes):
    with pytest.raises(tw.Error, match=r'node "y" .*can\'t keep the padding out'):
        session(picking(f"{nodes} loss = ReduceSum<keepdims = 0>(y)"))


def test_a_picked_tensor_cannot_leave_the_model():
    model = picking("loss = ReduceSum<keepdims = 0>(squares)")
    with pytest.raises(tw.Error, match="Reduce it to a loss within the model"):
        session(model, anchors={"picked": tw.All()})


def test_a_step_that_leaves_a_weight_not_finite_is_undone():
    model = parse("""g (float[2] x) => (float loss) <float[2] w = {4, 1}> {
        h = Mul(w, x) roots = Sqrt(h) loss = ReduceSum<keepdims = 0>(roots) }""")
    trainer = session(model, replicas=2)
    with pytest.raises(tw.Error, match=r'step 1 made "w" NaN or infinite.* undone'):
        trainer.step({"x": [1, 1, 1, 0]})
    assert (trainer.weights()["w"].tolist(), trainer.updates) == ([4, 1], 0)
    trainer.step({"x": [1, 1, 1, 1]})
    assert trainer.weights()["w"].tolist() == [3.75, 0.5]


PARAMETERS = """g (float[1, 1] x) => (float[1, 1] y) <float temperature = {1}, float[1] b = {0}> {
    w = Constant<value = float[1, 1] {1}>()
    two = Constant<value_float = 2.0>()
    h = MatMul(x, w) scaled = Mul(h, temperature) shifted = Add(scaled, b) y = Div(shifted, two)
}"""


def test_a_constant_node_trains_by_name_and_is_exported(tmp_path):
    trainer = session(parse(PARAMETERS), tw.MeanSquaredError("y", "t"), 0.1, trainable=["w"])
    trainer.step({"x": [[2]], "t": [[0]]})
    np.testing.assert_allclose(trainer.weights()["w"], [[0.8]])
    trainer.export_onnx(tmp_path / "m.onnx")
    onnx.checker.check_model(tmp_path / "m.onnx")
    np.testing.assert_allclose(
        tw.InferenceSession(tmp_path / "m.onnx").run(None, {"x": [[2]]}), 0.8
    )


def test_parameters_that_the_defaults_leave_out_get_a_warning():
    model, loss = parse(PARAMETERS), tw.MeanSquaredError("y", "t")
    with pytest.warns(UserWarning, match='leaves out "w", "temperature"\\.'):
        session(model, loss)
    with warnings.catch_warnings(action="error"):
        session(model, loss, frozen=["w", "temperature"])
        trainer = session(model, loss, trainable=["*", "w", "temperature"])
    assert trainer.weights().keys() == {"w", "temperature", "b"}


@pytest.mark.parametrize(("precision", "is_used"), [("fp16", True), ("fp32", False)])
def test_the_report_warns_only_of_a_sent_type_that_is_not_used(precision, is_used):
    model = parse("""g (float[1, 2] x) => (float loss) <float[2, 1] w = {0, 0}> {
        y = MatMul(x, w) loss = ReduceSum<keepdims = 0>(y) }""")
    with warnings.catch_warnings(action="ignore"):
        trainer = session(
            model, replicas=2, precision=precision, loss_scale=1, inter_chip_partials="bf16"
        )
    trainer.step({"x": np.full((2, 2), 1 + 2**-10, "f")})
    assert (trainer.weights()["w"][0, 0] == -1) == is_used
    assert ("inter_chip_partials" in str(trainer.report()["warnings"])) != is_used
