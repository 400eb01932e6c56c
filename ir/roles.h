// The roles of a graph's inputs and ops, by which passes and the report tell a
// gradient from a forward op, or a weight in training from a feed.

#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace tilewright {

enum class InputRole : uint8_t {
  kFeed,  // The host sends it in each run.
  // It stays on the device between runs, and each run replaces it with the
  // output at the same position. State comes before the feeds.
  kState,
};

enum class OpRole : uint8_t {
  kPlain,
  kGradient,  // Of the backward pass.
  // The two loops of a training step. They run on every pipeline stage, whereas
  // a model's own loops belong to one.
  kBatchLoop,
  kMicroBatchLoop,
  kStraightThrough,  // See ir/straight_through.h.
  kSliceLoop,        // Runs ops on a tensor that is too large, slice by slice.
  kLayerLoop,        // Runs equal layers in turn, each with its own weights.
  // Attention, with its loop over the blocks of a key/value cache: all that are
  // filled, or those in a sliding window.
  kCacheLoop,
  kWindowLoop,
  kExpert,  // An if, which runs an expert when a token is routed to it.
};

// The words of the text forms, in the order of the values.
constexpr auto WordsOf(InputRole) {
  return std::to_array<std::string_view>({"feed", "state"});
}
constexpr auto WordsOf(OpRole) {
  return std::to_array<std::string_view>(
      {"plain", "gradient", "batch_loop", "micro_batch_loop",
       "straight_through", "slice_loop", "layer_loop", "cache_loop",
       "window_loop", "expert"});
}

constexpr bool WalksCache(OpRole role) {
  return role == OpRole::kCacheLoop || role == OpRole::kWindowLoop;
}

template <typename T>
concept HasWords = requires(T value) { WordsOf(value); };

}  // namespace tilewright
