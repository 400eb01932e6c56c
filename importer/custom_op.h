// The API for registering custom ONNX ops. An op is defined by a function (an
// OpForm) that builds it from ir/compose.h, so it needs no gradient, lowering
// or timing code of its own.

#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/compose.h"  // IWYU pragma: export
#include "support/status.h"

namespace tilewright {

namespace importer {
class Node;
struct OpEntry;

// For the importer. Null if no such op is registered.
const OpEntry* FindCustomOp(std::string_view qualified_name);
}  // namespace importer

// One node that uses the op. Errors are recorded in the builder, and name it.
class CustomNode {
 public:
  explicit CustomNode(importer::Node& node) : node_(node) {}

  Builder& builder() const;
  // The opset that the model imports for the op's domain.
  int version() const;

  int input_count() const;
  bool has_input(int index) const;
  Value input(int index) const;

  // An attribute of another type is an error, and so is one that the form
  // never reads. An absent list is empty.
  bool has(std::string_view name) const;
  int64_t Int(std::string_view name, int64_t absent) const;
  double Float(std::string_view name, double absent) const;
  std::string String(std::string_view name, std::string_view absent) const;
  Dims Ints(std::string_view name) const;
  std::vector<double> Floats(std::string_view name) const;

  // Fails unless `condition` holds. Gives whether all is well so far.
  bool Check(bool condition, std::string_view message) const;

 private:
  importer::Node& node_;
};

// Gives the node's outputs. It may be called from any thread, and for each new
// shape.
using OpForm = std::function<Values(const CustomNode&)>;

// Registers an op for all models that this process loads from now on. An op
// that Tilewright has already can't be replaced.
absl::Status RegisterOp(std::string_view domain, std::string_view op_type,
                        OpForm form);

}  // namespace tilewright
