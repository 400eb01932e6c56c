"""Whole networks on mk2."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import tilewright as tw
from benchmarks import zoo

LIGHT = sorted((Path(onnx.__file__).parent / "backend/test/data/light").glob("light_*.onnx"))


@pytest.mark.parametrize("name", zoo.MODELS)
def test_a_pytorch_export_matches_onnxruntime(name, tmp_path):
    path, feeds = zoo.export(name, tmp_path)
    session = tw.InferenceSession(path)
    (result,) = session.run(None, feeds)
    (expected,) = onnxruntime.InferenceSession(path).run(None, feeds)
    path.unlink()
    assert result.shape == expected.shape
    assert np.abs(result - expected).max() <= 1e-3 * np.abs(expected).max()
    report = session.report()
    assert report["host_ops"] == report["specialised_on"] == []
    assert sum(layer["cycles"] for layer in report["layers"]) == report["cycles"]["total"]


def test_the_onnx_package_has_nine_light_networks():
    assert len(LIGHT) == 9


@pytest.mark.parametrize("path", LIGHT, ids=lambda path: path.stem)
def test_a_light_network_compiles_and_fits(path):
    report = tw.estimate(path)
    assert report["fits"]
    assert report["host_ops"] == []
    assert 0 < report["utilisation"] < 1


def test_weights_made_by_constant_of_shape_take_their_real_memory():
    (vgg19,) = (path for path in LIGHT if "vgg19" in path.name)
    memory = tw.estimate(vgg19)["memory"]
    assert memory["constant_bytes"] > 0.9 * 143_667_240 * 4 / 1472
