#include "runtime/not_finite.h"

#include <cmath>
#include <cstdint>
#include <limits>
#include <map>

#include "backend/host/evaluator.h"

namespace tilewright {
namespace {

// In IEEE's formats, magnitudes order as their bits do: infinity comes after
// all numbers, and NaN after infinity.
template <typename Bits>
bool HasBitsFrom(const Tensor& tensor, uint64_t least) {
  const auto bound = static_cast<Bits>(least);
  constexpr Bits kMagnitude = std::numeric_limits<Bits>::max() >> 1;
  Bits found = 0;
  for (const Bits bits : tensor.As<Bits>())
    found |= static_cast<Bits>((bits & kMagnitude) >= bound);
  return found != 0;
}

bool HasNanOrInfinity(const Tensor& tensor, bool only_nan) {
  const DType type = tensor.dtype();
  if (!IsFloat(type)) return false;
  const uint64_t least =
      Scalar::FromDouble(type, INFINITY).bits + (only_nan ? 1 : 0);
  if (BitsOf(type) == 16) return HasBitsFrom<uint16_t>(tensor, least);
  if (BitsOf(type) == 32) return HasBitsFrom<uint32_t>(tensor, least);
  if (BitsOf(type) == 64) return HasBitsFrom<uint64_t>(tensor, least);
  for (const double value : tensor.ToDoubles()) {
    if (only_nan ? std::isnan(value) : !std::isfinite(value)) return true;
  }
  return false;
}

}  // namespace

bool HasNan(const Tensor& tensor) {
  return HasNanOrInfinity(tensor, /*only_nan=*/true);
}

bool IsFinite(const Tensor& tensor) {
  return !HasNanOrInfinity(tensor, /*only_nan=*/false);
}

absl::StatusOr<std::optional<NanSource>> TraceNan(
    const Graph& graph, absl::Span<const Tensor> inputs, size_t output) {
  // Copies of a tensor share their bytes, so the address follows one into and
  // out of loops and branches. It gives a position in `sources`.
  std::map<const std::byte*, size_t> tainted;
  std::vector<NanSource> sources;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!HasNan(inputs[i])) continue;
    tainted[inputs[i].data()] = sources.size();
    sources.push_back({.input = graph.input_name(graph.inputs()[i])});
  }
  auto watch = [&](const Op& op, absl::Span<const Tensor> operands,
                   absl::Span<const Tensor> results) {
    if (!BodiesOf(op.attrs).empty()) return;
    size_t first = sources.size();
    for (const Tensor& operand : operands) {
      const auto at = tainted.find(operand.data());
      if (at != tainted.end() && IsFloat(operand.dtype()))
        first = std::min(first, at->second);
    }
    for (const Tensor& result : results) {
      if (!HasNan(result)) {
        tainted.erase(result.data());
        continue;
      }
      if (first == sources.size()) sources.push_back({.node = op.origin});
      tainted[result.data()] = first;
    }
  };
  ABSL_ASSIGN_OR_RETURN(const std::vector<Tensor> outputs,
                        EvaluateWatching(graph, inputs, watch));
  if (!HasNan(outputs[output])) return std::nullopt;
  return sources[tainted.at(outputs[output].data())];
}

}  // namespace tilewright
