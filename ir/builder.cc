#include "ir/builder.h"

#include "absl/log/check.h"
#include "ir/type_rules.h"

namespace tilewright {

TensorType Value::type() const {
  return id_.valid() ? builder_->graph().type(id_) : TensorType();
}

int64_t Value::dim(int64_t axis) const {
  const TensorType own = type();
  if (axis >= -own.rank() && axis < own.rank()) {
    return own.shape[axis < 0 ? axis + own.rank() : axis];
  }
  builder_->Fail(Invalid("axis ", axis, " is out of range for ", own));
  return 1;
}

Values Builder::AddMulti(OpAttrs attrs, absl::Span<const Value> operands) {
  if (!ok()) return {};
  ValueIds ids;
  std::vector<TensorType> types;
  for (const Value& operand : operands) {
    CHECK(operand.id().valid() && &operand.builder() == this)
        << "an operand of " << NameOf(attrs) << " is not from this builder";
    ids.push_back(operand.id());
    types.push_back(operand.type());
  }
  const auto result_types = InferTypes(attrs, types);
  if (!result_types.ok()) {
    Fail(result_types.status());
    return {};
  }
  const Op& op =
      graph_.Append(std::move(attrs), std::move(ids), *result_types, origin_);
  Values results;
  for (const ValueId id : op.results) results.emplace_back(this, id);
  return results;
}

Value Builder::Add(OpAttrs attrs, absl::Span<const Value> operands) {
  const Values results = AddMulti(std::move(attrs), operands);
  if (!ok()) return {this, ValueId()};
  CHECK_EQ(results.size(), 1);
  return results.front();
}

Value Builder::Input(std::string name, TensorType type, InputRole role) {
  return Add(op::Input{std::move(name), std::move(type), role});
}

Value Builder::Constant(Parameter value) {
  return Add(op::Constant{std::move(value)});
}

void Builder::AddOutput(std::string name, Value value) {
  graph_.AppendOutput({std::move(name), value.id()});
}

Value Builder::Fail(absl::Status status) {
  status_.Update(std::move(status));
  return {this, ValueId()};
}

absl::StatusOr<Graph> Builder::Finish() {
  ABSL_RETURN_IF_ERROR(status_);
  return std::move(graph_);
}

}  // namespace tilewright
