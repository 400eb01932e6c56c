#include "ir/verifier.h"

#include <algorithm>

#include "ir/type_rules.h"
#include "support/text.h"

namespace tilewright {
namespace {

absl::Status VerifyGraph(const Graph& graph, int depth);

absl::Status VerifyOp(const Graph& graph, const Op& op, int depth) {
  std::vector<TensorType> operands;
  for (const ValueId id : op.operands) {
    if (!id.valid() || id.index() >= graph.value_count() ||
        graph.producer(id).id >= op.id) {
      return Invalid("%", id, " is used before it is made");
    }
    if (HasDataDependentShape(graph.producer(id).attrs)) {
      return Invalid("the size of %", id, " depends on the data");
    }
    operands.push_back(graph.type(id));
  }
  if (depth > 0 && HasDataDependentShape(op.attrs)) {
    return Unsupported("a result whose size depends on the data is not ",
                       "supported inside a loop or a branch");
  }
  // First, since the type rules trust a body's outputs.
  for (const GraphRef& body : BodiesOf(op.attrs)) {
    if (body != nullptr) ABSL_RETURN_IF_ERROR(VerifyGraph(*body, depth + 1));
  }
  ABSL_ASSIGN_OR_RETURN(const auto types, InferTypes(op.attrs, operands));
  if (!std::ranges::equal(types, op.results, {}, {},
                          [&](ValueId id) { return graph.type(id); })) {
    return Invalid("the results do not have the types that the rules give");
  }
  return absl::OkStatus();
}

absl::Status VerifyGraph(const Graph& graph, int depth) {
  if (depth > kMaxNesting) {
    return Invalid("bodies nest deeper than the limit of ", kMaxNesting);
  }
  for (const Op& op : graph.ops()) {
    if (const absl::Status status = VerifyOp(graph, op, depth); !status.ok()) {
      return InContext(
          status, absl::StrCat(NameOf(op.attrs), " of ", op.origin.ToString()));
    }
  }
  for (const auto& [name, value] : graph.outputs()) {
    if (!value.valid() || value.index() >= graph.value_count()) {
      return Invalid("the output ", Quoted(name), " is never made");
    }
  }
  for (int64_t i = 0; i < graph.state_count(); ++i) {
    const auto& input = *graph.producer(graph.inputs()[i]).As<op::Input>();
    if (depth > 0 || input.role != InputRole::kState)
      return Invalid("state must be the outermost graph's first inputs");
    if (i >= std::ssize(graph.outputs()) ||
        graph.type(graph.outputs()[i].value) != input.type) {
      return Invalid("output ", i, " must replace the state ",
                     Quoted(input.name), ", and so be ", input.type);
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status Verify(const Graph& graph) { return VerifyGraph(graph, 0); }

}  // namespace tilewright
