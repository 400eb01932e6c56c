// Compiles the segments of a model for the shapes that they meet, on the first
// backend that supports them, and keeps the results.

#pragma once

#include <list>
#include <memory>
#include <string>
#include <vector>

#include "backend/backend.h"
#include "importer/model.h"
#include "runtime/options.h"

namespace tilewright {

struct CompiledSegment {
  // What it holds for: the types of the bound tensors, and the values of those
  // that decided a shape.
  Bindings key;
  std::vector<std::string> inputs;
  std::vector<std::pair<std::string, TensorType>> outputs;
  std::unique_ptr<Executable> executable;
  // What the profile says of it that its executable doesn't know.
  Profile notes;
};

class SegmentCache {
 public:
  SegmentCache(const Model& model, const Options& options);

  // The result lasts until this segment is asked for again.
  absl::StatusOr<CompiledSegment*> Get(int segment, const Bindings& bindings);

 private:
  absl::StatusOr<CompiledSegment> Compile(int segment, Bindings bindings);

  Model model_;
  std::unique_ptr<Backend> host_;
  std::unique_ptr<Backend> preferred_;
  std::vector<std::list<CompiledSegment>> compiled_;  // The last used first.
};

}  // namespace tilewright
