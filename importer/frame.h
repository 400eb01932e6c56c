// The importer's state for one graph under construction: its builder, and which
// values can be computed at compile time, as shapes must be. The body of a loop
// or branch has a frame nested in its op's. A "feed" is an input of the segment
// (see importer/model.h), whose value may be given at import.

#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "importer/padding.h"
#include "ir/builder.h"
#include "support/status.h"

namespace tilewright::importer {

// When a value becomes known, earliest first. Unrelated to pipeline stages.
enum class Stage : uint8_t {
  kConstant,
  kFeed,       // An input of the segment.
  kIteration,  // This loop's iteration number, if its trip count is known.
  kRunTime,
};

class Frame {
 public:
  // `key` is the value of the random key, if it is known.
  explicit Frame(std::optional<Tensor> key = std::nullopt);
  // A frame for a body of the if or loop that `outer` is about to add.
  explicit Frame(Frame* outer);

  Builder& builder() { return builder_; }

  // These add the graph's inputs. A plain Builder::Input is of Stage::kRunTime.
  Value Feed(const std::string& name, const TensorType& type,
             std::optional<Tensor> value);
  Value Iteration(std::optional<int64_t> trips);
  // Makes values of the outer frame usable in this one. Small constants are
  // copied in, and the rest become inputs, listed in captured().
  Values Capture(absl::Span<const Value> outer_values);
  const Values& captured() const { return captured_; }

  // Adds the random key as the first input of the outermost frame. `mode`
  // overrides that of batch norm and dropout.
  void BeginTraining(std::optional<bool> mode);
  bool is_training() const { return shared_->is_training; }
  std::optional<bool> training_mode() const { return shared_->mode; }
  // This frame's random key, which becomes an input on first use. A loop's body
  // gets a different key in each iteration.
  Value RandomKey();
  // A key that no other op has.
  Value NextRandomKey();

  // In training, tracks the tensors of data-dependent size, which are padded.
  Padding& padding() { return padding_; }

  Stage StageOf(Value value);
  // Whether a value depends on a parameter that is missing.
  bool IsMissing(Value value);
  // Computes a value on the host, and records what that took in feeds_used()
  // and host_nodes().
  absl::StatusOr<Tensor> Evaluate(Value value);
  // What a value of at most Stage::kIteration is in each iteration.
  absl::StatusOr<std::vector<Tensor>> EvaluateEachIteration(Value value);
  Value iteration() const { return iteration_; }
  const std::set<std::string>& feeds_used() const { return feeds_used_; }
  // Maps each node that needed non-trivial host computation on the feeds, in
  // this frame or a nested one, to the reason.
  const std::map<std::string, std::string>& host_nodes() const {
    return host_nodes_;
  }

  // Marks that the segment could end just before node number `node`. If
  // Evaluate later needs non-trivial host computation of the ops added so far,
  // it fails instead, and wanted_cut() returns that number.
  void OfferCut(int node);
  std::optional<int> wanted_cut() const { return wanted_cut_; }

  // Returns the graph without dead ops, or the first error with its node.
  // Outputs beyond `names` are unnamed.
  absl::StatusOr<Graph> Finish(absl::Span<const Value> outputs,
                               absl::Span<const std::string> names = {});

 private:
  using Known = std::map<ValueId, Tensor>;
  // Shared with the frames inside.
  struct Shared {
    std::optional<Tensor> key;
    bool is_training = false;
    std::optional<bool> mode;
    int64_t keys_given = 0;
  };

  Stage StageOf(ValueId id);
  absl::StatusOr<Tensor> ValueOfInput(ValueId id);
  // Accounts for ops that are about to be computed on the host.
  absl::Status NoteHostWork(const std::set<OpId>& ops);
  // Values that vary with the iteration go in `varying`, the rest in known_.
  absl::StatusOr<Tensor> Compute(ValueId id, Known& varying);

  Builder builder_;
  Frame* outer_ = nullptr;
  std::shared_ptr<Shared> shared_;
  Padding padding_;
  std::optional<Value> key_;
  std::map<ValueId, std::optional<Tensor>> feeds_;
  std::map<ValueId, Value> outer_values_;
  Values captured_;
  Value iteration_;
  std::optional<int64_t> trips_;
  std::vector<Stage> stages_;  // Of the values so far, by id.
  std::set<ValueId> missing_;
  Known known_;
  std::set<std::string> feeds_used_;
  std::map<std::string, std::string> host_nodes_;
  int offered_cut_ = 0;
  int64_t ops_before_cut_ = 0;
  std::optional<int> wanted_cut_;
};

}  // namespace tilewright::importer
