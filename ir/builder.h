// Builds an IR graph op by op, type-checking each op as it is added.
//
// Errors are sticky: after the first, ops are dropped and return a placeholder
// f32 scalar, and Finish reports the error. So callers need no checks between
// ops, but must check ok() before they trust a shape.

#pragma once

#include <string>
#include <utility>
#include <vector>

#include "absl/types/span.h"
#include "ir/graph.h"  // IWYU pragma: export
#include "support/status.h"

namespace tilewright {

class Builder;

// A value in a graph under construction. ir/compose.h computes with these.
class Value {
 public:
  Value() = default;
  Value(Builder* builder, ValueId id) : builder_(builder), id_(id) {}

  Builder& builder() const { return *builder_; }
  ValueId id() const { return id_; }

  // These return copies, since the graph's storage moves as it grows.
  TensorType type() const;
  Dims shape() const { return type().shape; }
  DType dtype() const { return type().dtype; }
  int rank() const { return type().rank(); }
  int64_t elements() const { return type().elements(); }
  // Negative axes count from the end. One out of range fails the builder.
  int64_t dim(int64_t axis) const;

  bool operator==(const Value&) const = default;

 private:
  Builder* builder_ = nullptr;
  ValueId id_;
};

using Values = std::vector<Value>;

class Builder {
 public:
  Builder() = default;
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;

  // The origin of the ops added from now on.
  void set_origin(Origin origin) { origin_ = std::move(origin); }
  const Origin& origin() const { return origin_; }

  // Gives all of the op's results, or none after an error.
  Values AddMulti(OpAttrs attrs, absl::Span<const Value> operands);
  // For ops with one result.
  Value Add(OpAttrs attrs, absl::Span<const Value> operands = {});

  Value Input(std::string name, TensorType type,
              InputRole role = InputRole::kFeed);
  Value Constant(Parameter value);
  void AddOutput(std::string name, Value value);

  // Records an error, unless there is one already, and gives the placeholder.
  Value Fail(absl::Status status);
  bool ok() const { return status_.ok(); }
  const absl::Status& status() const { return status_; }

  // The graph so far. References into it last until the next op is added.
  const Graph& graph() const { return graph_; }

  // Moves the finished graph out, or returns the first error.
  absl::StatusOr<Graph> Finish();

 private:
  Graph graph_;
  Origin origin_;
  absl::Status status_;
};

}  // namespace tilewright
