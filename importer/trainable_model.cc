#include "importer/trainable_model.h"

#include <algorithm>
#include <set>
#include <utility>

#include "importer/batch_norm.h"
#include "importer/exporter.h"
#include "importer/fake_quantization.h"
#include "importer/model_contents.h"
#include "importer/node.h"
#include "importer/segments.h"
#include "onnx/onnx_pb.h"
#include "support/suggestion.h"
#include "support/text.h"

namespace tilewright {
namespace {

using importer::Names;
using importer::SourceGraph;
using importer::SourceNode;
using NameSet = std::set<std::string>;

Value Fresh(importer::Node& node) {
  const Value x = node.input(0);
  return node.builder().Add(op::Reshape{x.shape()}, {x});
}
constexpr importer::OpEntry kFresh = {"Identity", Fresh};

// A node that changes nothing gives its input's own value, whose gradient also
// has the parts of that input's other readers. So each of `names` gets a value
// that only its own readers use.
void SetApart(const NameSet& names, SourceGraph& graph) {
  std::vector<SourceNode> nodes;
  for (SourceNode& node : graph.nodes) {
    const size_t maker = nodes.size();
    nodes.push_back(node);
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      const std::string& name = node.outputs[i];
      if (!names.contains(name)) continue;
      nodes[maker].outputs[i] = name + " as made";
      nodes.push_back({.origin = node.origin,
                       .op = &kFresh,
                       .inputs = {nodes[maker].outputs[i]},
                       .outputs = {name},
                       .defaults = node.defaults});
    }
  }
  graph.nodes = std::move(nodes);
}

// PyTorch's new exporter writes some clamps as a Max and a Min, each with a
// bound that is cast like its input. At a tie they take the gradient of a Clip.
void RecogniseClamps(SourceGraph& graph) {
  NameSet bounds;
  for (SourceNode& node : graph.nodes) {
    const std::string_view op = node.op->name;
    if (op == "CastLike") bounds.insert(node.outputs[0]);
    if ((op == "Max" || op == "Min") && node.inputs.size() == 2 &&
        bounds.contains(node.inputs[1]))
      node.origin.op_type = "Clip";
  }
}

// By initializer, the tensor that replaces it after each forward pass. ONNX's
// update_binding says so. A binding to the result of a training algorithm is
// left out, since the session's own optimizer takes that algorithm's place.
std::map<std::string, std::string> UpdatesOf(const onnx::ModelProto& model) {
  std::map<std::string, std::string> updates;
  for (const onnx::TrainingInfoProto& info : model.training_info()) {
    if (info.algorithm().node_size() > 0) continue;
    for (const auto& binding : info.update_binding())
      updates[Printable(binding.key())] = Printable(binding.value());
  }
  return updates;
}

absl::Status NotFixed(const SourceNode& node) {
  return Unsupported(node.origin.ToString(),
                     ": the size of its output depends on the data, but "
                     "training needs every shape to be fixed");
}

}  // namespace

struct TrainableModel::Contents {
  absl::StatusOr<Parameter> FindInitializer(const std::string& name) const;

  std::shared_ptr<const Model::Contents> model;
  SourceGraph graph;
  Names separated;  // Initializers that are nodes in the model.
  std::vector<Initializer> initializers;
  Names tensors;
  std::map<std::string, std::string> updates;
};

absl::StatusOr<Parameter> TrainableModel::Contents::FindInitializer(
    const std::string& name) const {
  const auto at = graph.initializers.find(name);
  if (at != graph.initializers.end()) return at->second;
  Names known;
  for (const Initializer& other : initializers) known.push_back(other.name);
  return Invalid("the model has no initializer ", Quoted(name),
                 Suggestion(name, known));
}

TrainableModel::TrainableModel(const Model& model) {
  auto contents = std::make_shared<Contents>(model.contents_);
  SourceGraph& graph = contents->graph = model.contents_->whole;
  contents->separated =
      importer::SeparateShared(graph, model.contents_->from_pytorch);
  if (model.contents_->from_pytorch) RecogniseClamps(graph);
  const NameSet constants = importer::LiftConstants(graph);
  contents->initializers = importer::ListInitializers(
      graph, constants, model.contents_->from_pytorch);
  if (model.contents_->proto != nullptr)
    contents->updates = UpdatesOf(*model.contents_->proto);
  for (Initializer& one : contents->initializers) {
    if (!contents->updates.contains(one.name)) continue;
    one.role = Initializer::Role::kStatistic;
    one.may_be_weight = false;
  }
  Names& tensors = contents->tensors = graph.inputs;
  for (const auto& [name, value] : graph.initializers) tensors.push_back(name);
  for (const SourceNode& node : graph.nodes) {
    tensors.insert(tensors.end(), node.outputs.begin(), node.outputs.end());
  }
  std::erase(tensors, "");
  contents_ = std::move(contents);
}

const std::vector<Initializer>& TrainableModel::initializers() const {
  return contents_->initializers;
}

absl::Status TrainableModel::CheckTensor(std::string_view name) const {
  if (std::ranges::count(contents_->tensors, name) > 0) return absl::OkStatus();
  return Invalid("the model has no tensor ", Quoted(name),
                 Suggestion(name, contents_->tensors));
}

absl::StatusOr<ForwardGraph> TrainableModel::Import(
    const ForwardRequest& request) const {
  for (const std::string& name : request.outputs) {
    ABSL_RETURN_IF_ERROR(CheckTensor(name));
  }
  for (const Declaration& input : contents_->model->inputs) {
    if (input.is_plain()) continue;
    return Unsupported("the input ", Quoted(input.name), " is a sequence or ",
                       "an optional, but training takes only tensors");
  }
  const NameSet variables(request.variables.begin(), request.variables.end());
  CHECK_EQ(variables.size(), request.variables.size());
  Bindings bindings = request.bindings;
  SourceGraph whole = contents_->graph;
  whole.outputs = request.outputs;
  std::erase_if(whole.inputs, [&](const std::string& name) {
    return variables.contains(name) ||
           (whole.initializers.contains(name) && !bindings.contains(name));
  });
  for (const std::string& name : request.variables) {
    ABSL_ASSIGN_OR_RETURN(const Parameter value,
                          contents_->FindInitializer(name));
    bindings[name] = {value.type()};
    if (value.is_held()) bindings[name].value = *value.Read();
    whole.inputs.push_back(name);
  }

  ForwardGraph forward;
  ABSL_ASSIGN_OR_RETURN(
      auto latest,
      importer::TrackStatistics(whole, variables, request.training_mode));
  for (const auto& [name, tensor] : contents_->updates) {
    ABSL_RETURN_IF_ERROR(
        InContext(CheckTensor(tensor), "the update of " + Quoted(name)));
    latest[name] = tensor;
  }
  for (const std::string& name : request.variables) {
    if (!latest.contains(name)) continue;
    forward.updated.push_back(name);
    whole.outputs.push_back(latest.at(name));
  }
  importer::PassGradientsThroughQuantizers(whole);
  SetApart({request.outputs.begin(), request.outputs.end()}, whole);
  SourceGraph source = importer::WithoutUnused(whole);
  // What is bound is an input even if no output needs it.
  std::erase_if(whole.inputs, [&](const std::string& name) {
    return !bindings.contains(name) &&
           std::ranges::count(source.inputs, name) == 0;
  });
  source.inputs = whole.inputs;

  importer::Frame frame;
  frame.BeginTraining(request.training_mode);
  ABSL_ASSIGN_OR_RETURN(ImportedSegment segment,
                        Model::Contents::Import(source, bindings, frame));
  if (segment.cut_before) return NotFixed(source.nodes[*segment.cut_before]);
  for (const std::string& name : segment.specialised_on) {
    if (!variables.contains(name)) continue;
    return Invalid("a shape depends on the value of ", Quoted(name),
                   ", so it can't train. Freeze it");
  }
  forward.graph = std::move(segment.graph);
  for (size_t i = 0; i < forward.updated.size(); ++i) {
    const std::string& name = forward.updated[i];
    const TensorType& type = forward.graph.type(
        forward.graph.outputs()[request.outputs.size() + i].value);
    if (type.shape == bindings[name].type.shape) continue;
    return Invalid(Quoted(name), " is ", bindings[name].type,
                   ", but its update is ", type);
  }
  forward.specialised_on = std::move(segment.specialised_on);
  return forward;
}

absl::StatusOr<std::string> TrainableModel::Export(
    const std::map<std::string, Tensor>& values, bool for_inference) const {
  for (const auto& [name, value] : values) {
    ABSL_ASSIGN_OR_RETURN(const Parameter old,
                          contents_->FindInitializer(name));
    if (value.type() != old.type()) {
      return Invalid("the initializer ", Quoted(name), " is ", old.type(),
                     ", but its new value is ", value.type());
    }
  }
  const Model::Contents& model = *contents_->model;
  // A copy must not follow its original to a new value, and the files beside
  // the model may have changed since they were read.
  std::map<std::string, Tensor> all = values;
  for (const Names& names :
       {contents_->separated, importer::ExternalInitializers(*model.proto)}) {
    for (const std::string& name : names) {
      ABSL_ASSIGN_OR_RETURN(const Tensor old,
                            contents_->graph.initializers.at(name).Read());
      all.emplace(name, old);
    }
  }
  return importer::ExportModel(*model.proto, model.store, all, for_inference);
}

}  // namespace tilewright
