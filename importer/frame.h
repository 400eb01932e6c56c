// A graph under construction, and what is known of its values at compile time.
// The body of a loop or a branch has a frame inside that of its op.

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

// The latest thing that a value depends on.
enum class Stage : uint8_t {
  kConstant,
  kFeed,       // An input of the segment.
  kIteration,  // The number of this frame's iteration, of a known count.
  kRunTime,
};

class Frame {
 public:
  // `key` is the value of the random key, if it is known.
  explicit Frame(std::optional<Tensor> key = std::nullopt);
  // A body of the op that `outer` is about to add.
  explicit Frame(Frame* outer);

  Builder& builder() { return builder_; }

  // These add the graph's inputs. A plain Builder::Input is of Stage::kRunTime.
  Value Feed(const std::string& name, const TensorType& type,
             std::optional<Tensor> value);
  Value Iteration(std::optional<int64_t> trips);
  // Gives what stands for values of the outer frame. Small constants are
  // copied in, and the rest join captured().
  Values Capture(absl::Span<const Value> outer_values);
  const Values& captured() const { return captured_; }

  // Adds the random key as the first input of the outermost frame. `mode`
  // overrides that of batch norm and dropout.
  void BeginTraining(std::optional<bool> mode);
  bool is_training() const { return shared_->is_training; }
  std::optional<bool> training_mode() const { return shared_->mode; }
  // This frame's key, which becomes an input when it is first asked for. A
  // loop's body has another in each iteration.
  Value RandomKey();
  // A key that no other op has.
  Value NextRandomKey();

  // In training, the tensors that masks have picked.
  Padding& padding() { return padding_; }

  Stage StageOf(Value value);
  // Computes a value on the host, and notes the feeds and the work that it
  // took.
  absl::StatusOr<Tensor> Evaluate(Value value);
  // What a value of at most Stage::kIteration is in each iteration.
  absl::StatusOr<std::vector<Tensor>> EvaluateEachIteration(Value value);
  Value iteration() const { return iteration_; }
  const std::set<std::string>& feeds_used() const { return feeds_used_; }
  // The nodes that did more on the host than trivial arithmetic on the feeds,
  // in this frame or one inside it, each with the reason.
  const std::map<std::string, std::string>& host_nodes() const {
    return host_nodes_;
  }

  // Says that the segment could end here, before its node of this number. From
  // now on Evaluate fails rather than do such work for the ops so far, and
  // wanted_cut() gives the number.
  void OfferCut(int node);
  std::optional<int> wanted_cut() const { return wanted_cut_; }

  // Gives the graph of what the outputs need, or the first error with its node.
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
  Known known_;
  std::set<std::string> feeds_used_;
  std::map<std::string, std::string> host_nodes_;
  int offered_cut_ = 0;
  int64_t ops_before_cut_ = 0;
  std::optional<int> wanted_cut_;
};

}  // namespace tilewright::importer
