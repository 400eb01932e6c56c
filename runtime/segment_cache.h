// Compiles the segments of a model for the shapes that they meet, and keeps the
// results. A segment that the backend can't run goes to the host.

#pragma once

#include <list>
#include <memory>
#include <string>
#include <vector>

#include "importer/model.h"
#include "runtime/backend.h"
#include "runtime/options.h"

namespace tilewright {

struct CompiledSegment {
  // What it holds for: the types of the bound tensors, and the values of those
  // that decided a shape.
  Bindings key;
  std::vector<std::string> inputs;
  std::vector<std::pair<std::string, TensorType>> outputs;
  std::unique_ptr<Device> device;
  // Set where the device holds so many weights that it is unloaded while
  // another shape runs.
  Backend::DeviceMaker renew;
  bool falls_back = false;  // Whether the host runs it in the backend's place.
  // What the profile says of it that its device doesn't know.
  Profile notes;
};

class SegmentCache {
 public:
  SegmentCache(const Model& model, const Options& options, Peaks peaks = {});
  // For a model without a graph, whose shapes are those of the segment's key.
  SegmentCache(Model model, CompiledSegment only);

  // Get may cut its segment, so that the later ones have higher numbers here.
  const Model& model() const { return model_; }

  // The result lasts until the next call.
  absl::StatusOr<CompiledSegment*> Get(int segment, const Bindings& bindings);

 private:
  absl::StatusOr<CompiledSegment> Compile(const ImportedSegment& imported,
                                          Bindings bindings);
  void Cut(int segment, int cut_before);

  Model model_;
  Peaks peaks_;
  std::unique_ptr<Backend> backend_;
  std::vector<std::list<CompiledSegment>> compiled_;  // The last used first.
};

}  // namespace tilewright
