#include "importer/exporter.h"

#include <algorithm>
#include <set>
#include <utility>

#include "importer/context.h"
#include "importer/parts.h"
#include "onnx/onnx_pb.h"
#include "support/text.h"

namespace tilewright::importer {
namespace {

bool IsExternal(const onnx::TensorProto& tensor) {
  return tensor.data_location() == onnx::TensorProto::EXTERNAL;
}

bool InitializersMustBeInputs(const onnx::ModelProto& model) {
  return model.ir_version() < onnx::IR_VERSION_2019_1_22;
}

template <typename T, typename Predicate>
void EraseIf(google::protobuf::RepeatedPtrField<T>& list, Predicate predicate) {
  list.erase(std::remove_if(list.begin(), list.end(), predicate), list.end());
}

void Replace(const std::map<std::string, Tensor>& values,
             onnx::ModelProto& model) {
  onnx::GraphProto& graph = *model.mutable_graph();
  std::map<std::string, Tensor> unplaced = values;
  for (onnx::TensorProto& tensor : *graph.mutable_initializer()) {
    if (const auto value = unplaced.extract(Printable(tensor.name()))) {
      WriteTensor(value.mapped(), tensor);
    }
  }
  auto add = [&](const std::string& name) {
    const auto value = unplaced.find(Printable(name));
    if (value == unplaced.end()) return false;
    onnx::TensorProto& tensor = *graph.add_initializer();
    tensor.set_name(name);
    WriteTensor(value->second, tensor);
    if (InitializersMustBeInputs(model)) {
      onnx::ValueInfoProto& input = *graph.add_input();
      input.set_name(name);
      auto& type = *input.mutable_type()->mutable_tensor_type();
      type.set_elem_type(tensor.data_type());
      auto& shape = *type.mutable_shape();
      for (const int64_t size : tensor.dims()) {
        shape.add_dim()->set_dim_value(size);
      }
    }
    return true;
  };
  EraseIf(*graph.mutable_sparse_initializer(),
          [&](const auto& sparse) { return add(sparse.values().name()); });
  EraseIf(*graph.mutable_node(), [&](const onnx::NodeProto& node) {
    return node.output_size() == 1 && add(node.output(0));
  });
}

// The statistics that other nodes read become copies of the running ones.
void AppendForInference(onnx::NodeProto& batch_norm, const NameSet& read,
                        Nodes& nodes) {
  EraseIf(*batch_norm.mutable_attribute(), [](const auto& attribute) {
    return attribute.name() == "training_mode";
  });
  for (int i = 1; i < batch_norm.output_size(); ++i) {
    const std::string& name = batch_norm.output(i);
    if (name.empty() || !read.contains(name)) continue;
    onnx::NodeProto& copy = *nodes.Add();
    copy.set_op_type("Identity");
    copy.add_input(batch_norm.input(i % 2 == 1 ? 3 : 4));
    copy.add_output(name);
  }
  batch_norm.mutable_output()->DeleteSubrange(1, batch_norm.output_size() - 1);
}

void LeaveTrainingMode(Nodes& nodes, const NameSet& read) {
  Nodes rewritten;
  for (onnx::NodeProto& node : nodes) {
    const std::string op =
        QualifiedName(DomainOf(node.domain()), node.op_type());
    if (op == "Dropout" && node.input_size() == 3) {
      node.mutable_input()->RemoveLast();
    }
    // No schema has checked the nodes of a function that nothing calls.
    if (op == "BatchNormalization" && node.input_size() == 5 &&
        node.output_size() > 0) {
      AppendForInference(node, read, rewritten);
    }
    rewritten.Add(std::move(node));
  }
  nodes = std::move(rewritten);
}

}  // namespace

absl::StatusOr<std::string> ExportModel(
    const onnx::ModelProto& original, const TensorStore& store,
    const std::map<std::string, Tensor>& values, bool for_inference) {
  onnx::ModelProto model = original;
  Replace(values, model);
  const Parts parts(model);
  for (onnx::TensorProto* tensor : parts.tensors) {
    if (!IsExternal(*tensor)) continue;
    ABSL_ASSIGN_OR_RETURN(const Tensor value, ReadTensor(*tensor, store));
    WriteTensor(value, *tensor);
  }
  if (for_inference) {
    // Weights that are inputs too keep other runtimes from folding them.
    if (!InitializersMustBeInputs(model)) {
      EraseIf(*model.mutable_graph()->mutable_input(),
              [&](const onnx::ValueInfoProto& input) {
                return values.contains(input.name());
              });
    }
    for (Nodes* nodes : parts.node_lists) LeaveTrainingMode(*nodes, parts.read);
  }
  if (const auto bytes = static_cast<int64_t>(model.ByteSizeLong());
      bytes > kMaxProtoBytes) {
    return Unsupported("the model has ", FormatBytes(bytes),
                       ", but an ONNX file can hold only 2 GiB. Save a "
                       "checkpoint instead");
  }
  return model.SerializeAsString();
}

std::vector<std::string> ExternalInitializers(const onnx::ModelProto& model) {
  std::vector<std::string> names;
  for (const onnx::TensorProto& tensor : model.graph().initializer()) {
    if (IsExternal(tensor)) names.push_back(Printable(tensor.name()));
  }
  return names;
}

}  // namespace tilewright::importer
