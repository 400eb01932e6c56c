"""Writes a model with two ops of its own to the path that is given."""

import sys

import onnx

TEXT = """<ir_version: 10, opset_import: ["": 18, "com.example": 1]>
g (float[16, 2] x) => (float[16, 2] y) <float[2, 2] w = {1, 0, 0, 1}> {
    [dense] h = MatMul(x, w)
    [swish] s = com.example.Swish<beta = 1.5>(h)
    [norm] y = com.example.SoftNorm<epsilon = 2.0>(s)
}"""

onnx.save(onnx.parser.parse_model(TEXT), sys.argv[1])
