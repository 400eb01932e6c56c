"""Imports the named modules in order, then writes model.onnx, and runs and trains it."""

import importlib
import sys
from pathlib import Path


def main() -> None:
    for name in sys.argv[1:]:
        importlib.import_module(name)
    import numpy as np
    import onnx
    import onnxruntime

    import tilewright as tw

    random = np.random.default_rng(0)
    x = random.standard_normal((8, 3, 6, 6), np.float32)
    weights = random.standard_normal((4, 3, 6, 6), np.float32) / 10
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 18]>
        g (float[8, 3, 6, 6] x) => (float[8, 4] y) { c = Conv(x, w)  y = Flatten(c) }""")
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    onnx.checker.check_model(model, full_check=True)
    onnx.save(model, "model.onnx")

    [y] = tw.InferenceSession("model.onnx", cache="cache").run(None, {"x": x})
    [expected] = onnxruntime.InferenceSession("model.onnx").run(None, {"x": x})
    np.testing.assert_allclose(y, expected, atol=1e-5)
    if torch := sys.modules.get("torch"):
        product = torch.conv2d(torch.from_numpy(x), torch.from_numpy(weights))
        np.testing.assert_allclose(y, product.flatten(1), atol=1e-5)
        # The backend is found by the package's entry point.
        module, images = torch.nn.Conv2d(3, 4, 3).requires_grad_(False), torch.from_numpy(x)
        compiled = torch.compile(module, backend="tilewright")
        np.testing.assert_allclose(compiled(images), module(images), atol=1e-5)

    training = tw.TrainingSession(model, loss=tw.CrossEntropy("y"), optimizer=tw.SGD(lr=0.1))
    losses = [training.step({"x": x, "labels": np.arange(8) % 4})["loss"] for _ in range(10)]
    assert losses[-1] < losses[0] / 4, losses
    np.testing.assert_raises(tw.Error, tw.InferenceSession, b"no model")

    package = Path(tw.__file__).parent
    assert (package / "_core.pyi").exists() and (package / "py.typed").exists()
    assert "/libraries-" not in Path("/proc/self/maps").read_text(), "it uses the build's libraries"
    print(f"{', '.join(sys.argv[1:])}: the loss fell from {losses[0]:.2f} to {losses[-1]:.2f}")


if __name__ == "__main__":
    main()
