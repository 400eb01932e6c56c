"""Times one estimate of ResNet-18 beside SCALE-Sim and ZigZag, each as a process of its own."""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import onnx
import torch
import torchvision

from benchmarks import zoo

OURS = "import tilewright; print(tilewright.estimate('model.onnx')['cycles']['total'])"

SCALE_SIM = """
import csv
from scalesim.scale_sim import scalesim
scalesim(True, False, 'array.cfg', 'layers.csv', 'layout.csv').run_scale()
rows = csv.DictReader(open('run/COMPUTE_REPORT.csv'), skipinitialspace=True)
print(sum(int(row['Total Cycles']) for row in rows))
"""

ZIGZAG = """
import zigzag.api
inputs = zigzag.__path__[0] + '/inputs/'
print(int(zigzag.api.get_hardware_performance_zigzag(
    'model.onnx', inputs + 'hardware/tpu_like.yaml', inputs + 'mapping/tpu_like.yaml')[1]))
"""

# As large as ZigZag's array.
ARRAY = """
[general]
run_name = run
[run_presets]
InterfaceBandwidth = CALC
UseRamulatorTrace = False
[architecture_presets]
ArrayHeight = 32
ArrayWidth = 32
Dataflow = ws
IfmapSramSzkB = 512
FilterSramSzkB = 512
OfmapSramSzkB = 256
IfmapOffset = 0
FilterOffset = 10000000
OfmapOffset = 20000000
ReadRequestBuffer = 32
WriteRequestBuffer = 32
[layout]
IfmapCustomLayout = False
FilterCustomLayout = False
IfmapSRAMBankBandwidth = 10
IfmapSRAMBankNum = 10
IfmapSRAMBankPort = 2
FilterSRAMBankBandwidth = 10
FilterSRAMBankNum = 10
FilterSRAMBankPort = 2
[sparsity]
SparsitySupport = False
"""


def _layer_table(model: onnx.ModelProto) -> str:
    """SCALE-Sim takes only convs, with their padding already added."""
    shapes = {tensor.name: list(tensor.dims) for tensor in model.graph.initializer} | {
        value.name: [dim.dim_value for dim in value.type.tensor_type.shape.dim]
        for value in (*model.graph.input, *model.graph.value_info)
    }
    rows = ["name,height,width,kernel height,kernel width,channels,filters,stride,"]
    for node in model.graph.node:
        if node.op_type not in ("Conv", "Gemm"):
            continue
        ints = {attribute.name: attribute.ints for attribute in node.attribute}
        filters, channels, rise, run = (*shapes[node.input[1]], 1, 1)[:4]
        size = (*shapes[node.input[0]], 1, 1)[2] + 2 * ints.get("pads", [0])[0]
        stride = ints.get("strides", [1])[0]
        rows.append(f"layer{len(rows)},{size},{size},{rise},{run},{channels},{filters},{stride},")
    return "\n".join(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", help="of an environment with scalesim and zigzag-dse")
    python = Path(parser.parse_args().python).absolute()
    exported = zoo.export_bytes(torchvision.models.resnet18(), {"x": torch.randn(1, 3, 224, 224)})
    model = onnx.shape_inference.infer_shapes(onnx.load_from_string(exported))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        onnx.save(model, folder / "model.onnx")
        (folder / "layers.csv").write_text(_layer_table(model))
        (folder / "layout.csv").write_text("")
        (folder / "array.cfg").write_text(ARRAY)
        for tool, command in (
            ("Tilewright", [sys.executable, "-c", OURS]),
            ("ZigZag", [str(python), "-I", "-c", ZIGZAG]),
            ("SCALE-Sim", [str(python), "-I", "-c", SCALE_SIM]),
        ):
            start = time.perf_counter()
            done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
            seconds = time.perf_counter() - start
            if done.returncode != 0:
                sys.exit(f"{tool} failed:\n{done.stderr[-2000:]}")
            cycles = int(done.stdout.split()[-1])
            print(f"{tool:12}{seconds:8.2f} s{cycles:14,} cycles of its own chip", flush=True)


if __name__ == "__main__":
    main()
