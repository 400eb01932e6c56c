"""The ops of ai.onnx.ml, against onnxruntime."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx_models import by_onnxruntime, check_node, floats, ints, one_node, parse, run

import tilewright as tw

X = floats(5, 3)
GAPS = np.float32([[1, np.nan, 3], [np.nan, 0, 0]])
KEYS = ints(7, -2, 9, 4).reshape(2, 2)


def linear(rows, **more):
    return {"coefficients": floats(rows * 3).tolist(), "intercepts": floats(rows).tolist()} | more


@pytest.mark.parametrize(
    ("op", "inputs", "outputs", "attributes"),
    [
        ("Scaler", [X], 1, {"offset": [1.0, 2.0, 3.0], "scale": [0.5, 2.0, -1.0]}),
        ("Scaler", [KEYS], 1, {"offset": [1.0], "scale": [0.5]}),
        *(("Normalizer", [X * (X[:, :1] > 0)], 1, {"norm": norm}) for norm in ("MAX", "L1", "L2")),
        ("Normalizer", [X], 1, {"norm": "MAX"}),
        ("Normalizer", [ints(1, -3)], 1, {"norm": "L1"}),
        ("Binarizer", [X], 1, {"threshold": 0.25}),
        (
            "Imputer",
            [GAPS],
            1,
            {"imputed_value_floats": [7.0, 8, 9], "replaced_value_float": np.nan},
        ),
        ("Imputer", [KEYS], 1, {"imputed_value_int64s": [5], "replaced_value_int64": 9}),
        ("FeatureVectorizer", [X, floats(5, 2)], 1, {"inputdimensions": [2, 4]}),
        ("ArrayFeatureExtractor", [X, ints(2, 0)], 1, {}),
        ("ArrayFeatureExtractor", [ints(5, 6, 7), ints(2, 0, 1, 1).reshape(2, 2)], 1, {}),
        ("OneHotEncoder", [KEYS], 1, {"cats_int64s": [9, 7, 3]}),
        ("LabelEncoder", [KEYS], 1, {"keys_int64s": [9, 7], "values_floats": [0.5, 1.5]}),
        ("LabelEncoder", [GAPS], 1, {"keys_floats": [np.nan, 3.0], "values_int64s": [4, 5]}),
        ("LabelEncoder", [KEYS], 1, {"keys_int64s": [9, 7], "values_strings": ["a", "é"]}),
        (
            "CategoryMapper",
            [KEYS],
            1,
            {"cats_int64s": [4], "cats_strings": ["a"], "default_string": "?"},
        ),
        ("LinearRegressor", [X], 1, linear(1)),
        ("LinearRegressor", [X], 1, linear(1, post_transform="SOFTMAX")),
        ("LinearRegressor", [X], 1, linear(2, targets=2, post_transform="LOGISTIC")),
        *(
            ("LinearClassifier", [X], 2, linear(rows, classlabels_ints=labels, post_transform=kind))
            for rows, labels in [(1, [3, 8]), (2, [3, 8]), (3, [5, 1, 9])]
            for kind in ("NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO")
        ),
        ("LinearClassifier", [X], 2, linear(3, classlabels_strings=["cat", "dog", "eel"])),
    ],
)
def test_an_op_agrees_with_onnxruntime(op, inputs, outputs, attributes):
    check_node(f"ai.onnx.ml.{op}", 4, inputs, outputs, **attributes)


@pytest.mark.parametrize(
    "keys", [{"classlabels_int64s": [4, 9, 2]}, {"classlabels_strings": list("abc")}]
)
def test_a_zip_map_gives_a_dict_for_each_row(keys):
    model, feeds = one_node("ai.onnx.ml.ZipMap", 3, [X], **keys)
    ours, theirs = (
        tw.InferenceSession(model),
        onnxruntime.InferenceSession(model.SerializeToString()),
    )
    assert ours.run(None, feeds) == theirs.run(None, feeds)
    assert ours.get_outputs()[0].type == theirs.get_outputs()[0].type


def classifier(after):
    model = parse(f"""g (float[N, 3] x) => (string[N] y) <int64[1] flat = {{-1}}> {{
        best = ArgMax<axis = 1>(x)
        found = ai.onnx.ml.ArrayFeatureExtractor(classes, best)
        label = Reshape(found, flat)
        y = {after}
    }}""")
    classes = np.array(["cat", "dog", "eel"], object)
    model.graph.initializer.append(onnx.numpy_helper.from_array(classes, "classes"))
    return model


def test_labels_that_are_text_reach_the_output():
    model = classifier("Cast<to = 8>(label)")
    assert run(model, {"x": X})[0].tolist() == by_onnxruntime(model, {"x": X})[0].tolist()
    assert tw.InferenceSession(model).get_outputs()[0].type == "tensor(string)"


@pytest.mark.parametrize(
    ("after", "message"),
    [("Cast<to = 1>(label)", '"label" is text'), ("Cast<to = 8>(best)", "numbers to strings")],
)
def test_computing_with_text_is_refused(after, message):
    with pytest.raises(tw.Error, match=message):
        tw.InferenceSession(classifier(after))


def test_an_unknown_category_is_an_error_where_the_node_says_so():
    with pytest.raises(tw.Error, match="out of range"):
        run(*one_node("ai.onnx.ml.OneHotEncoder", 3, [KEYS], cats_int64s=[9, 7], zeros=0))


def test_an_executable_does_not_lose_the_labels(tmp_path):
    with pytest.raises(tw.Error, match='"y" is not a plain tensor'):
        tw.compile(classifier("Identity(label)"), tmp_path / "m.twx", dims={"N": 1})
