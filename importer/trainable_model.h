// Imports a model for training: lists its initializers, builds its forward pass
// as one graph that takes them as inputs, and exports trained weights to ONNX.

#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "importer/initializers.h"  // IWYU pragma: export
#include "importer/model.h"         // IWYU pragma: export
#include "support/status.h"

namespace tilewright {

struct ForwardRequest {
  // Bindings for the model's inputs. Other names are ignored, and an input that
  // no output needs may be left out.
  Bindings bindings;
  // The initializers that become inputs. The rest are constants.
  std::vector<std::string> variables;
  // Any inputs, initializers or results of nodes outside subgraphs.
  std::vector<std::string> outputs;
  // Overrides the model's own mode for batch norm and dropout.
  std::optional<bool> training_mode;
};

struct ForwardGraph {
  // Its inputs are the random key, a u64 scalar, then the bound inputs in the
  // model's order, then the variables. Its outputs are the requested ones, then
  // the new value of each of `updated`.
  Graph graph;
  // The statistics among the variables that the forward pass updates: those of
  // a batch norm in training mode, and those in the model's update_binding.
  std::vector<std::string> updated;
  // The bound inputs whose values decided a shape.
  std::vector<std::string> specialised_on;
};

// Cheap to copy, and safe to share between threads.
class TrainableModel {
 public:
  explicit TrainableModel(const Model& model);

  // The initializers in order of first use, including Constant nodes that hold
  // floats. Equal tensors that PyTorch's exporter merged are separate again.
  const std::vector<Initializer>& initializers() const;

  // Whether `name` can be one of a ForwardRequest's outputs. The error suggests
  // the nearest that can.
  absl::Status CheckTensor(std::string_view name) const;

  absl::StatusOr<ForwardGraph> Import(const ForwardRequest& request) const;

  // Returns a self-contained ONNX file, with new `values` for some of
  // initializers(). `for_inference` takes batch norm and dropout out of
  // training mode.
  absl::StatusOr<std::string> Export(
      const std::map<std::string, Tensor>& values, bool for_inference) const;

 private:
  struct Contents;
  std::shared_ptr<const Contents> contents_;
};

}  // namespace tilewright
