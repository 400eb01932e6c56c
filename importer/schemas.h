// Wraps ONNX's op schemas: versions, default attributes, checks and functions.

#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/shape.h"
#include "support/status.h"

namespace onnx {
class AttributeProto;
class FunctionProto;
class NodeProto;
class OpSchema;
}  // namespace onnx

namespace tilewright::importer {

// The version of each domain. The default domain is "".
using Opsets = std::map<std::string, int64_t, std::less<>>;

// Op versions that had been superseded by this opset are not supported.
inline constexpr int kOldestOpset = 7;
int NewestOpset();

// "Conv", or "com.example.Conv" outside the default domain.
std::string QualifiedName(std::string_view domain, std::string_view op_type);

// One version of one op.
class Schema {
 public:
  // The error is a few words, to follow the op's name in a list.
  static absl::StatusOr<Schema> Find(std::string_view qualified_name,
                                     int64_t opset);
  // The versions of an op that Find gives, ascending. An op that only
  // onnxruntime defines has none.
  static std::vector<int> Versions(std::string_view qualified_name);

  int version() const;
  std::vector<const onnx::AttributeProto*> defaults() const;

  // Checks the numbers of inputs and outputs, and the attributes.
  absl::Status Check(const onnx::NodeProto& node) const;

  // The function that defines the op, for a node with inputs of these types.
  absl::Status BuildFunction(
      const onnx::NodeProto& node,
      const std::vector<std::optional<TensorType>>& types, int64_t opset,
      onnx::FunctionProto& function) const;

 private:
  explicit Schema(const onnx::OpSchema* schema) : schema_(schema) {}

  const onnx::OpSchema* schema_;
};

}  // namespace tilewright::importer
