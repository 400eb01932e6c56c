#include "compiler/resent_inputs.h"

#include <algorithm>
#include <ranges>
#include <vector>

#include "support/text.h"

namespace tilewright {
namespace {

constexpr int64_t kLeastBytesOfOne = 64 << 10;
constexpr int64_t kLeastBytesOfAll = 1 << 20;

// For each value, whether it is a gather's table or what a conv or matmul
// multiplies by, perhaps after views and a cast.
IdVector<ValueId, bool> ActsAsWeight(const Graph& graph) {
  IdVector<ValueId, bool> acts(graph.value_count());
  for (const Op& op : std::views::reverse(graph.ops())) {
    if (op.Is<op::Gather>()) acts[op.operands[0]] = true;
    if (IsProduct(op)) acts[op.operands[1]] = true;
    const bool passes_on =
        IsView(op.attrs) || (op.Is<op::Map>() && op.operands.size() == 1);
    if (passes_on && acts[op.results[0]]) {
      for (const ValueId id : op.operands) acts[id] = true;
    }
  }
  return acts;
}

}  // namespace

std::optional<std::string> WarnOfResentInputs(
    const Graph& graph, absl::FunctionRef<bool(const std::string&)> is_fed) {
  const IdVector<ValueId, bool> acts = ActsAsWeight(graph);
  std::vector<std::string> names;
  int64_t bytes = 0;
  for (const ValueId id : graph.inputs()) {
    const int64_t own = graph.type(id).packed_bytes();
    if (!acts[id] || own < kLeastBytesOfOne || !is_fed(graph.input_name(id)))
      continue;
    names.push_back(graph.input_name(id));
    bytes += own;
  }
  if (bytes < kLeastBytesOfAll) return std::nullopt;
  return absl::StrCat(FormatBytes(bytes),
                      " of inputs are sent from the host again in each run: ",
                      QuotedList(names),
                      ". If they are weights, name them in an estimate with "
                      "--weight-input or weight_inputs=");
}

}  // namespace tilewright
