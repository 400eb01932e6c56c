// The private data of a Model, shared with TrainableModel.

#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <vector>

#include "importer/frame.h"
#include "importer/model.h"
#include "importer/source.h"
#include "importer/tensor_proto.h"

namespace onnx {
class ModelProto;
}  // namespace onnx

namespace tilewright {

struct Model::Contents {
  static absl::StatusOr<Model> Read(
      const std::shared_ptr<onnx::ModelProto>& proto,
      std::optional<std::filesystem::path> file, ExternalWeights external);

  // Adds the inputs of `source` to the frame, then its nodes.
  static absl::StatusOr<ImportedSegment> Import(
      const importer::SourceGraph& source, const Bindings& bindings,
      importer::Frame& frame);

  // Works out the types of the outputs that declare none, by a trial import.
  void InferOutputs();

  std::shared_ptr<const onnx::ModelProto> proto;
  TensorStore store;
  std::vector<std::filesystem::path> files;
  std::vector<absl::Status> missing;
  bool from_pytorch = false;
  importer::SourceGraph whole;
  std::vector<Declaration> inputs;
  std::vector<Declaration> optional_inputs;
  std::vector<Declaration> outputs;
  std::vector<importer::SourceGraph> segments;
};

}  // namespace tilewright
