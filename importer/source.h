// An ONNX graph as plain structs: checked against the schemas, in an order that
// can run, and with the model's own functions inlined.

#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "ir/graph.h"
#include "support/status.h"

namespace tilewright::importer {

struct OpEntry;
struct SourceGraph;

using Names = std::vector<std::string>;
using Attribute = std::variant<int64_t, double, std::string, Parameter, Dims,
                               std::vector<double>, Names,
                               std::shared_ptr<const SourceGraph>>;
using Attributes = std::map<std::string, Attribute, std::less<>>;

// Gives the body that ONNX defines an op by, for inputs of these types.
using Expander = std::function<absl::StatusOr<SourceGraph>(
    const std::vector<std::optional<TensorType>>&)>;

struct SourceNode {
  Origin origin;
  const OpEntry* op = nullptr;
  int version = 0;  // The opset in which the op last changed.
  // An empty name is an absent input or an unwanted output.
  Names inputs;
  Names outputs;
  // What the node's subgraphs read from outside themselves.
  Names captures;
  Attributes attributes;
  std::shared_ptr<const Attributes> defaults;
  Expander expand;  // For an op with no importer of its own.
  // Whether the node is a segment, and may give sizes that depend on the data.
  bool is_segment = false;
  // Whether libonnx defines the op, and so has checked the node.
  bool has_schema = true;
  // For the two ops whose ONNX definition differs from both PyTorch and
  // onnxruntime, whether to follow ONNX. docs/models.md has the rule.
  bool follows_onnx = false;

  // The inputs that are present, and the captures.
  Names Reads() const;
  std::vector<const SourceGraph*> Subgraphs() const;
  // Whether the node, or one in its subgraphs, may draw random numbers.
  bool Draws() const;
};

// The keys of a ZipMap.
using MapKeys = std::variant<std::vector<int64_t>, Names>;

struct SourceGraph {
  Names inputs;
  std::map<std::string, Parameter, std::less<>> initializers;
  std::vector<SourceNode> nodes;
  Names outputs;
  // What the graph reads but does not define.
  Names captures;
  // The inputs that are declared with one or more axes.
  std::set<std::string> inputs_with_axes;
  // By tensor, as importer/labels.h describes.
  std::map<std::string, Names> labels;
  std::map<std::string, MapKeys> keys;
};

// Puts each node after those that it reads, moving as few as it can, and finds
// the graph's captures. Refuses a cycle, and a tensor that is made twice.
absl::Status SortNodes(SourceGraph& graph);

}  // namespace tilewright::importer
