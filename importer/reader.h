// Converts an ONNX ModelProto to a SourceGraph, the importer's plain structs.

#pragma once

#include "importer/source.h"
#include "importer/tensor_proto.h"
#include "support/status.h"

namespace onnx {
class ModelProto;
}  // namespace onnx

namespace tilewright::importer {

bool IsFromPyTorch(const onnx::ModelProto& model);

// One error lists every op and type that is not supported, with counts. Adds to
// `missing` why each tensor that a lazy store can't find is missing.
absl::StatusOr<SourceGraph> ReadModel(const onnx::ModelProto& model,
                                      const TensorStore& store,
                                      std::vector<absl::Status>& missing);

}  // namespace tilewright::importer
