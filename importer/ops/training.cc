// Tilewright's own ops, which say what ONNX can't about training.

#include <array>

#include "importer/ops/families.h"
#include "ir/straight_through.h"

namespace tilewright::importer {
namespace {

Value StopGradient(Node& node) {
  const Value x = node.input(0);
  return IsFloat(x.dtype()) ? StraightThrough(x, Like(x, 0)) : x;
}

constexpr auto kOps = std::to_array<OpEntry>({
    {"tilewright.StopGradient", StopGradient,
     "Gives its input, and no gradient. It is PyTorch's `detach`."},
});

}  // namespace

OpEntries TrainingOps() { return kOps; }

}  // namespace tilewright::importer
