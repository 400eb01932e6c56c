// Collects an ONNX model's tensors, node lists and the names that are read,
// including those nested in subgraphs and functions.

#pragma once

#include <set>
#include <string>
#include <vector>

#include "onnx/onnx_pb.h"

namespace tilewright::importer {

using Nodes = google::protobuf::RepeatedPtrField<onnx::NodeProto>;
using NameSet = std::set<std::string>;

struct Parts {
  explicit Parts(onnx::ModelProto& model) {
    Add(*model.mutable_graph());
    for (onnx::FunctionProto& function : *model.mutable_functions()) {
      read.insert(function.output().begin(), function.output().end());
      for (auto& attribute : *function.mutable_attribute_proto()) {
        Add(attribute);
      }
      Add(*function.mutable_node());
    }
  }

  void Add(onnx::GraphProto& graph) {
    for (auto& dense : *graph.mutable_initializer()) tensors.push_back(&dense);
    for (auto& sparse : *graph.mutable_sparse_initializer()) Add(sparse);
    for (const auto& output : graph.output()) read.insert(output.name());
    Add(*graph.mutable_node());
  }

  void Add(Nodes& nodes) {
    for (onnx::NodeProto& node : nodes) {
      read.insert(node.input().begin(), node.input().end());
      for (auto& attribute : *node.mutable_attribute()) Add(attribute);
    }
    node_lists.push_back(&nodes);
  }

  void Add(onnx::AttributeProto& attribute) {
    if (attribute.has_t()) tensors.push_back(attribute.mutable_t());
    if (attribute.has_g()) Add(*attribute.mutable_g());
    if (attribute.has_sparse_tensor()) Add(*attribute.mutable_sparse_tensor());
  }

  void Add(onnx::SparseTensorProto& sparse) {
    tensors.push_back(sparse.mutable_values());
    tensors.push_back(sparse.mutable_indices());
  }

  std::vector<onnx::TensorProto*> tensors;
  std::vector<Nodes*> node_lists;  // Each comes after those inside it.
  NameSet read;
};

}  // namespace tilewright::importer
