// The builder through which lowering writes a tile program, step by step.
// Tensors are passed around as sources: views of one cost nothing until a
// vertex needs the elements, and then one exchange fetches them straight from
// wherever they were written.

#pragma once

#include <cstdint>
#include <optional>
#include <tuple>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/types/span.h"
#include "backend/program/program.h"  // IWYU pragma: export
#include "ir/graph.h"

namespace tilewright {

class Target;
using Sources = std::vector<SourceId>;

inline Layer LayerOf(const Op& op) {
  const auto& [node, op_type, role, is_recomputed] = op.origin;
  return {node, op_type, role, is_recomputed};
}

class Emitter {
 public:
  explicit Emitter(const Target& target);

  const Target& target() const { return target_; }
  int64_t tiles() const { return program_.tiles; }
  Program& program() { return program_; }
  const Program& program() const { return program_; }

  // Sets the layer that new buffers and steps are charged to in the profile.
  void set_layer(const Layer& layer);
  // The bytes per tile that the current op's temporaries should stay within.
  int64_t budget() const { return budget_; }
  void set_budget(int64_t budget) { budget_ = budget; }
  // How often new steps are assumed to run.
  int64_t runs() const { return runs_; }
  void set_runs(int64_t runs) { runs_ = runs; }

  TensorType type(SourceId source) const {
    return program_.sources[source].type;
  }
  Dims shape(SourceId source) const { return type(source).shape; }
  // How many views lie between a source and its furthest buffer.
  int depth(SourceId source) const { return depths_[source]; }
  SourceId Read(BufferId buffer);
  // Returns the buffer if `source` is one with no views, else an invalid id.
  BufferId BufferOf(SourceId source) const;
  bool IsOffTiles(SourceId source) const;
  bool IsOnHost(SourceId source) const;
  SourceId Apply(const View& view, SourceId source);
  SourceId Apply(absl::Span<const View> views, SourceId source);
  SourceId Concat(const Tiling& tiling, Sources parts);

  // Shifts a layout that starts at tile 0 to start where the last shifted one
  // ended, so that small tensors don't all collect on the first tiles.
  Layout RotatedAnew(Layout layout);
  // Like RotatedAnew, but equal layouts get the same shift, so that equal ops
  // can share their code. It is for short-lived tensors.
  Layout Rotated(Layout layout);
  // The buffer's shape is what the layout covers.
  BufferId NewBuffer(BufferKind kind, DType dtype, Layout layout);

  // Whether `source` already has each block of `layout` on the right tile.
  bool LiesIn(SourceId source, const Layout& layout) const;
  // Returns a buffer through which the next step's vertex can read `source` in
  // `layout`: in place if it is stored that way, else filled by an exchange.
  BufferId Fetch(SourceId source, Layout layout);
  // Returns an alias through which a vertex writes the boxes of `layout` in
  // `whole`. Each must lie within the block of `whole` on the same tile.
  BufferId WindowOf(SourceId whole, Layout layout);
  // Adds an exchange to the next step.
  void Copy(SourceId from, BufferId to);
  bool has_exchanges() const { return !exchanges_.empty(); }
  // Ends a step, with the exchanges added since the last. Returns its index.
  int64_t EndStep(std::optional<Compute> compute = std::nullopt,
                  std::optional<Jump> jump = std::nullopt);

 private:
  SourceId Add(Source source);
  bool EachBlockLiesIn(SourceId source, const Layout& layout) const;

  const Target& target_;
  int64_t budget_ = 0;
  Program program_;
  IdVector<SourceId, int> depths_;
  absl::flat_hash_map<Layer, LayerId> layers_;
  LayerId layer_;
  int64_t runs_ = 1;
  int64_t next_tile_ = 0;
  absl::flat_hash_map<Layout, int64_t> first_tiles_;
  // Caches LiesIn, by a buffer's layout, the views of it and the wanted layout.
  mutable absl::flat_hash_map<std::tuple<Layout, std::vector<View>, Layout>,
                              bool>
      lies_in_;
  std::vector<Exchange> exchanges_;
};

}  // namespace tilewright
