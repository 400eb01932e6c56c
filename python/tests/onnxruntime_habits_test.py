"""Code that was written for onnxruntime's session works with ours."""

import numpy as np
import onnxruntime
import pytest
from onnx_models import parse

import tilewright as tw

MODEL = parse("""g (float[N, 2] x, float gain, int32[1] n) => (float[N, 2] y, int32[1] m) {
    y = Mul(x, gain) m = Neg(n) }""")
FEEDS = {"x": [[1.5, -2]], "gain": np.float32([3]), "n": [7]}


def test_the_same_calls_give_the_same_results():
    def use(library):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        session = library.InferenceSession(
            MODEL.SerializeToString(), options, ["CPUExecutionProvider"], [{}]
        )
        assert len(session.get_providers()) == 1
        first = session.run(["m", "y"], FEEDS, onnxruntime.RunOptions())
        return first + session.run(output_names=None, input_feed=FEEDS, run_options=None)

    for ours, theirs in zip(use(tw), use(onnxruntime), strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)


@pytest.mark.parametrize(
    ("feed", "message"),
    [
        ({"n": [1.5]}, "holds 1.5, which is no i32"),
        ({"n": [2**31]}, "holds 2147483648, which is no i32"),
        ({"gain": 1e40}, "which is no f32"),
        ({"gain": [1, 2]}, r"is given f32\[2\]"),
        ({"x": [[1], [2, 3]]}, "is not an array"),
    ],
)
def test_a_list_that_does_not_fit_its_input_is_refused(feed, message):
    with pytest.raises(tw.Error, match=message):
        tw.InferenceSession(MODEL).run(None, FEEDS | feed)


def test_a_list_keeps_its_values_or_is_refused():
    def same(kind, values):
        model = parse(f"g ({kind}[N] x) => ({kind}[N] y) {{ y = Identity(x) }}", opset=21)
        return tw.InferenceSession(model).run(None, {"x": values})[0].tolist()

    assert same("uint64", [2**63 + 1, 1]) == [2**63 + 1, 1]
    for kind, values in (("uint64", [2**63, -1]), ("uint64", [0.5]), ("float8e4m3fn", [1000.0])):
        with pytest.raises(tw.Error, match="which is no"):
            same(kind, values)


def test_a_target_in_the_place_of_sess_options_is_refused():
    with pytest.raises(tw.Error, match="sess_options must be"):
        tw.InferenceSession(MODEL, "tiny")


@pytest.mark.parametrize("size", ["3", "N"])
@pytest.mark.parametrize("node", ["ArgMax(x)", "IsNaN(x)", "NonZero(x)", "SplitToSequence(x)"])
def test_an_output_that_declares_no_type_has_its_real_one(node, size):
    model = parse(f"g (float[{size}] x) => (y) {{ y = {node} }}")
    (ours,) = tw.InferenceSession(model).get_outputs()
    (theirs,) = onnxruntime.InferenceSession(model.SerializeToString()).get_outputs()
    assert ours.type == theirs.type
