// Writes a model back as ONNX, with new weights.

#pragma once

#include <map>
#include <string>
#include <vector>

#include "importer/tensor_proto.h"
#include "support/status.h"

namespace onnx {
class ModelProto;
}  // namespace onnx

namespace tilewright::importer {

// Each of `values` replaces the initializer of its name, or the node that gives
// it. External data is folded in. `for_inference` takes batch norm and dropout
// out of training mode.
absl::StatusOr<std::string> ExportModel(
    const onnx::ModelProto& original, const TensorStore& store,
    const std::map<std::string, Tensor>& values, bool for_inference);

// The initializers of the outermost graph that are kept in other files.
std::vector<std::string> ExternalInitializers(const onnx::ModelProto& model);

}  // namespace tilewright::importer
