"""ONNX's own node cases, on the simulator in checked mode."""

import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import tilewright as tw

FOLDER = Path(onnx.__file__).parent / "backend/test/data/node"

# Cases that must be refused, with the reason that the error must give.
REFUSED = {
    r"test_(adagrad|adam|(nesterov_)?momentum)(_multiple)?": "outside the default domain",
    r"test_ai_onnx_ml_tree_ensemble_\w+": "tree ensemble",
    r"test_image_decoder_\w+": "image files",
    r"test_tfidfvectorizer_\w+": "works on text",
}

# The exact result has zeros where these cases expect their author's rounding noise, 1.9e-7,
# which is over the standard's absolute tolerance of 1e-7.
NOISY = {"test_dft_inverse", "test_dft_inverse_opset19"}

# These expect the very numbers that their author drew.
RANDOM = r"test_bernoulli\w*|test_training_dropout(_default)?(_mask)?"


def element_of(kind):
    while not kind.HasField("tensor_type"):
        kind = getattr(kind, kind.WhichOneof("value")).elem_type
    return kind.tensor_type.elem_type


def is_numeric(case):
    graph = onnx.load(case / "model.onnx").graph
    values = [*graph.input, *graph.output]
    return all(element_of(value.type) != onnx.TensorProto.STRING for value in values)


CASES = sorted(FOLDER.iterdir())
NUMERIC = [case.name for case in CASES if is_numeric(case)]
OTHERS = sorted({case.name for case in CASES} - set(NUMERIC))
REASONS = {
    name: reason
    for name in NUMERIC
    for names, reason in REFUSED.items()
    if re.fullmatch(names, name)
}


def tensors(name, prefix):
    readers = {
        "tensor_type": (onnx.TensorProto, numpy_helper.to_array),
        "sequence_type": (onnx.SequenceProto, numpy_helper.to_list),
        "optional_type": (onnx.OptionalProto, numpy_helper.to_optional),
    }
    values = []
    for i, port in enumerate(getattr(onnx.load(FOLDER / name / "model.onnx").graph, prefix)):
        proto, read = readers[port.type.WhichOneof("value")]
        file = FOLDER / name / "test_data_set_0" / f"{prefix}_{i}.pb"
        values.append(read(proto.FromString(file.read_bytes())))
    return values


def run(name):
    model = onnx.load(FOLDER / name / "model.onnx")
    return tw.onnx_backend.run_model(model, tensors(name, "input"), checked=True)


def test_the_lists_cover_what_they_should():
    assert (len(NUMERIC), len(REASONS), len(NOISY)) == (1739, 25, 2)


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=pytest.mark.xfail(name in NOISY, reason="noise", strict=True))
        for name in NUMERIC
        if name not in REASONS
    ],
)
def test_a_case_passes(name):
    assert_matches(list(run(name)), tensors(name, "output"), re.fullmatch(RANDOM, name))


def assert_matches(result, expected, is_random):
    if isinstance(expected, list):
        for pair in zip(result, expected, strict=True):
            assert_matches(*pair, is_random)
        return
    assert (result.dtype, result.shape) == (expected.dtype, expected.shape)
    if is_random:
        return
    if "float" not in expected.dtype.name:
        np.testing.assert_array_equal(result, expected)
        return
    # The tolerances of onnx.backend.test.
    rtol = 2**-6 if expected.dtype.name == "bfloat16" else 1e-3
    np.testing.assert_allclose(result.astype("f8"), expected.astype("f8"), rtol, atol=1e-7)


@pytest.mark.parametrize("name", REASONS)
def test_an_unsupported_case_is_refused_with_its_reason(name):
    with pytest.raises(tw.Error, match=REASONS[name]):
        run(name)


def test_cases_of_strings_are_refused():
    for name in OTHERS:
        with pytest.raises(tw.Error, match="not supported"):
            tw.InferenceSession(FOLDER / name / "model.onnx")


def test_one_node_runs_by_itself():
    node = onnx.helper.make_node("Sub", ["a", "b"], ["c"])
    assert tw.onnx_backend.run_node(node, [np.int32([5, 7]), np.int32([1])]).c.tolist() == [4, 6]
    assert not tw.onnx_backend.supports_device("CUDA")
