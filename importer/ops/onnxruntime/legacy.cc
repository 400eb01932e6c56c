// Experimental ops of ONNX's first opsets. ONNX has dropped them, but old
// models have them and onnxruntime still runs them.

#include <array>

#include "importer/ops/families.h"
#include "importer/ops/formulas.h"
#include "importer/ops/named_activations.h"

namespace tilewright::importer {
namespace {

Value Activation(Node& node) {
  const Value x = node.input(0);
  const NamedActivation& kind = *FindActivation(node, node.source().op->name);
  const double alpha = node.Float("alpha", kind.first.value_or(0));
  const double beta = node.Float("beta", kind.second.value_or(0));
  return Cast(kind.apply(Widen(x), alpha, beta), x.dtype());
}

Value Scale(Node& node) { return node.input(0) * node.Float("scale", 1); }

Value ImageScaler(Node& node) {
  const Value x = node.input(0);
  node.CheckRank(x, "the input", 4, 4);
  Value y = Widen(x) * node.Float("scale", 1);
  const Value bias = Vector(node.builder(), y.dtype(), node.Floats("bias"));
  if (bias.elements() > 0) {
    node.Check(bias.elements() == x.dim(1), "it has ", bias.elements(),
               " biases for ", x.dim(1), " channels");
    y = y + AlignAt(bias, 1, 4);
  }
  return Cast(y, x.dtype());
}

// The border is (left, top, right, bottom). `scale` is a height and a width.
Value Crop(Node& node) {
  Value x = node.input(0);
  const Dims border = node.Ints("border");
  const Dims sizes = node.Ints("scale");
  if (!node.CheckRank(x, "the input", 4, 4) ||
      !node.Check(
          border.size() == 4 && CheckShape(border).ok() &&
              (sizes.empty() || sizes.size() == 2),
          "it needs a border of four sizes, and a scale of two or none"))
    return x;
  for (const int i : {0, 1}) {
    const int64_t start = border[1 - i];
    x = Slice(x, 2 + i, start,
              sizes.empty() ? x.dim(2 + i) - start - border[3 - i] : sizes[i]);
  }
  return x;
}

constexpr auto kOps = std::to_array<OpEntry>({
    {"Affine", Activation},
    {"Crop", Crop},
    {"ImageScaler", ImageScaler},
    {"ParametricSoftplus", Activation},
    {"Scale", Scale},
    {"ScaledTanh", Activation},
});

}  // namespace

OpEntries OrtLegacyOps() { return kOps; }

}  // namespace tilewright::importer
