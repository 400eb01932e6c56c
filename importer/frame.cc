#include "importer/frame.h"

#include <algorithm>
#include <utility>

#include "backend/host/evaluator.h"
#include "importer/part_names.h"
#include "ir/compose.h"
#include "ir/inline.h"
#include "support/text.h"

namespace tilewright::importer {
namespace {

// A body can fold a constant of its own, but then holds a copy of it.
constexpr int64_t kMaxCopiedElements = 64;
// Room for any list of sizes, bounds or pads.
constexpr int64_t kMaxTrivialElements = 64;

// Whether an op is mere bookkeeping on `fed`, its operands that depend on
// feeds. Sums in floats count only for the node that needs them, as in a Range.
bool IsTrivial(const Graph& graph, const Op& op, const ValueIds& fed,
               const Origin& asker) {
  auto is_small = [&](ValueId id) {
    return graph.type(id).elements() <= kMaxTrivialElements;
  };
  auto is_float = [&](ValueId id) { return IsFloat(graph.type(id).dtype); };
  return !HasDataDependentShape(op.attrs) && !HasBodies(op) &&
         std::ranges::all_of(fed, is_small) &&
         std::ranges::all_of(op.results, is_small) &&
         (IsView(op.attrs) || op.origin == asker ||
          std::ranges::none_of(fed, is_float));
}

std::string WhyOnHost(const Op& op, const Origin& asker) {
  return absl::StrCat(
      op.origin == asker
          ? "a shape in it depends on the data"
          : absl::StrCat("it decides a shape in ", asker.ToString()),
      ", which the host works out when compiling");
}

absl::Status CheckComputable(const Graph& graph, const Op& op) {
  if (const auto* constant = op.As<op::Constant>();
      constant != nullptr && constant->value.is_missing()) {
    return Invalid(
        "a shape depends on ", Quoted(constant->value.name()),
        ", which is missing: ", constant->value.Read().status().message());
  }
  // A few bytes of model must not make the import compute gigabytes.
  constexpr int64_t kMaxMade = 1 << 24;
  if (op.Is<op::Input>() || op.Is<op::Constant>()) return absl::OkStatus();
  int64_t given = 0;
  for (const ValueId id : op.operands) given += graph.type(id).elements();
  const TensorType& type = graph.type(op.results[0]);
  if (type.elements() <= given + kMaxMade || HasDataDependentShape(op.attrs))
    return absl::OkStatus();
  return Unsupported("a shape depends on a tensor of ", type,
                     ", which is over the limit of ", kMaxMade, " elements");
}

}  // namespace

Frame::Frame(std::optional<Tensor> key)
    : shared_(std::make_shared<Shared>(std::move(key))) {}

Frame::Frame(Frame* outer) : outer_(outer), shared_(outer->shared_) {
  builder_.set_origin(outer->builder_.origin());
  if (!outer->builder_.ok()) builder_.Fail(outer->builder_.status());
}

Value Frame::Feed(const std::string& name, const TensorType& type,
                  std::optional<Tensor> value) {
  const Value input = builder_.Input(name, type);
  feeds_[input.id()] = std::move(value);
  return input;
}

Value Frame::Iteration(std::optional<int64_t> trips) {
  trips_ = trips;
  iteration_ = builder_.Input("iteration", {DType::kI64, {}});
  return iteration_;
}

Values Frame::Capture(absl::Span<const Value> outer_values) {
  Values inner;
  for (const Value& outer : outer_values) {
    if (outer_->StageOf(outer) == Stage::kConstant &&
        !outer_->IsMissing(outer) && outer.elements() <= kMaxCopiedElements) {
      absl::StatusOr<Tensor> tensor = outer_->Evaluate(outer);
      inner.push_back(tensor.ok() ? builder_.Constant(*std::move(tensor))
                                  : builder_.Fail(tensor.status()));
      continue;
    }
    inner.push_back(
        builder_.Input(absl::StrCat("fixed", captured_.size()), outer.type()));
    outer_values_[inner.back().id()] = outer;
    captured_.push_back(outer);
  }
  return inner;
}

void Frame::BeginTraining(std::optional<bool> mode) {
  shared_->is_training = true;
  shared_->mode = mode;
  const std::string name(kRandomKeyName);
  builder_.set_origin({name, "Input"});
  key_ = builder_.Input(name, {DType::kU64, {}});
}

Value Frame::RandomKey() {
  if (key_) return *key_;
  if (outer_ == nullptr) {
    return key_.emplace(
        Feed(std::string(kRandomKeyName), {DType::kU64, {}}, shared_->key));
  }
  key_ = Capture({outer_->RandomKey()})[0];
  if (iteration_.id().valid()) {
    const Value own = NextRandomKey();
    key_ = Apply(Fn::kRandom, {own, Cast(iteration_, DType::kU64)});
  }
  return *key_;
}

Value Frame::NextRandomKey() {
  const Value key = RandomKey();
  const Scalar serial = Scalar::FromInt(DType::kU64, shared_->keys_given++);
  return Apply(Fn::kRandom, {key, Full(builder_, serial)});
}

Stage Frame::StageOf(Value value) {
  return builder_.ok() ? StageOf(value.id()) : Stage::kRunTime;
}

bool Frame::IsMissing(Value value) {
  return StageOf(value) != Stage::kRunTime && missing_.contains(value.id());
}

Stage Frame::StageOf(ValueId id) {
  const Graph& graph = builder_.graph();
  while (std::ssize(stages_) <= id.index()) {
    const ValueId next(std::ssize(stages_));
    const Op& op = graph.producer(next);
    Stage stage = op.Is<op::Input>() ? Stage::kRunTime : Stage::kConstant;
    const auto* constant = op.As<op::Constant>();
    bool is_missing = constant != nullptr && constant->value.is_missing();
    for (const ValueId operand : op.operands) {
      stage = std::max(stage, stages_[operand.index()]);
      is_missing |= missing_.contains(operand);
    }
    if (feeds_.contains(next)) stage = Stage::kFeed;
    if (next == iteration_.id() && trips_) stage = Stage::kIteration;
    if (outer_values_.contains(next)) {
      stage = outer_->StageOf(outer_values_[next]);
      is_missing = outer_->IsMissing(outer_values_[next]);
      if (stage == Stage::kIteration) stage = Stage::kRunTime;
    }
    if (graph.type(next).elements() == 0 && !HasDataDependentShape(op.attrs)) {
      stage = Stage::kConstant;
      known_.emplace(next, Tensor(graph.type(next)));
    } else if (is_missing) {
      missing_.insert(next);
    }
    stages_.push_back(stage);
  }
  return stages_[id.index()];
}

absl::StatusOr<Tensor> Frame::ValueOfInput(ValueId id) {
  if (outer_values_.contains(id)) return outer_->Evaluate(outer_values_[id]);
  const std::string& name = builder_.graph().input_name(id);
  const std::optional<Tensor>& value = feeds_.at(id);
  if (!value) {
    return absl::FailedPreconditionError(
        absl::StrCat("a shape depends on the value of the input ", Quoted(name),
                     ", so that input must be given a value"));
  }
  feeds_used_.insert(name);
  return *value;
}

void Frame::OfferCut(int node) {
  offered_cut_ = node;
  ops_before_cut_ = builder_.graph().ops().size();
}

absl::Status Frame::NoteHostWork(const std::set<OpId>& ops) {
  const Graph& graph = builder_.graph();
  Frame* root = this;
  while (root->outer_ != nullptr) root = root->outer_;
  // The stage of a value that varies with the iteration hides its feeds.
  std::set<ValueId> from_feeds;
  for (const OpId id : ops) {
    const Op& op = graph.op(id);
    ValueIds fed;
    for (const ValueId operand : op.operands) {
      if (StageOf(operand) == Stage::kFeed || from_feeds.contains(operand)) {
        fed.push_back(operand);
      }
    }
    if (fed.empty()) continue;
    from_feeds.insert(op.results.begin(), op.results.end());
    if (IsTrivial(graph, op, fed, builder_.origin())) continue;
    if (id.index() < ops_before_cut_) {
      wanted_cut_ = wanted_cut_.value_or(offered_cut_);
      return absl::AbortedError("the segment must be cut before this node");
    }
    root->host_nodes_.try_emplace(op.origin.node,
                                  WhyOnHost(op, builder_.origin()));
  }
  return absl::OkStatus();
}

absl::StatusOr<Tensor> Frame::Compute(ValueId id, Known& varying) {
  const Graph& graph = builder_.graph();
  auto home = [&](ValueId value) -> Known& {
    return StageOf(value) == Stage::kIteration ? varying : known_;
  };
  // Cones can be deeper than the stack.
  std::set<OpId> cone;
  for (std::vector<ValueId> pending = {id}; !pending.empty();) {
    const ValueId next = pending.back();
    pending.pop_back();
    const Op& op = graph.producer(next);
    if (!home(next).contains(next) && cone.insert(op.id).second) {
      pending.insert(pending.end(), op.operands.begin(), op.operands.end());
    }
  }
  ABSL_RETURN_IF_ERROR(NoteHostWork(cone));
  for (const OpId op_id : cone)
    ABSL_RETURN_IF_ERROR(CheckComputable(graph, graph.op(op_id)));
  for (const OpId op_id : cone) {
    const Op& op = graph.op(op_id);
    std::vector<Tensor> tensors;
    for (const ValueId operand : op.operands) {
      tensors.push_back(home(operand).at(operand));
    }
    if (op.Is<op::Input>()) {
      ABSL_ASSIGN_OR_RETURN(tensors.emplace_back(),
                            ValueOfInput(op.results[0]));
    } else {
      ABSL_ASSIGN_OR_RETURN(tensors, EvaluateOp(graph, op, tensors));
    }
    for (size_t i = 0; i < tensors.size(); ++i) {
      home(op.results[i])[op.results[i]] = std::move(tensors[i]);
    }
  }
  return home(id).at(id);
}

absl::StatusOr<Tensor> Frame::Evaluate(Value value) {
  ABSL_RETURN_IF_ERROR(builder_.status());
  if (StageOf(value) > Stage::kFeed) {
    return Unsupported("a shape depends on a value that changes from one ",
                       "iteration of a loop to the next");
  }
  Known none;
  return Compute(value.id(), none);
}

absl::StatusOr<std::vector<Tensor>> Frame::EvaluateEachIteration(Value value) {
  ABSL_RETURN_IF_ERROR(builder_.status());
  CHECK(StageOf(value) <= Stage::kIteration);
  std::vector<Tensor> tensors;
  for (int64_t trip = 0; trip < trips_.value_or(0); ++trip) {
    Known varying = {
        {iteration_.id(), Tensor(Scalar::FromInt(DType::kI64, trip))}};
    ABSL_ASSIGN_OR_RETURN(tensors.emplace_back(), Compute(value.id(), varying));
  }
  return tensors;
}

absl::StatusOr<Graph> Frame::Finish(absl::Span<const Value> outputs,
                                    absl::Span<const std::string> names) {
  for (const Value& output : outputs) {
    if (!builder_.ok() || !padding_.padded.contains(output.id())) continue;
    builder_.set_origin(builder_.graph().producer(output.id()).origin);
    builder_.Fail(Unsupported(
        "the size of its output depends on the data, but training needs every "
        "shape to be fixed. Reduce it to a loss within the model"));
  }
  ABSL_RETURN_IF_ERROR(
      InContext(builder_.status(), builder_.origin().ToString()));
  const Graph& graph = builder_.graph();
  IdVector<OpId, bool> needed(graph.ops().size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    builder_.AddOutput(i < names.size() ? names[i] : "", outputs[i]);
    needed[graph.producer(outputs[i].id()).id] = true;
  }
  for (int64_t i = graph.ops().size() - 1; i >= 0; --i) {
    if (!needed[OpId(i)]) continue;
    for (const ValueId id : graph.op(OpId(i)).operands)
      needed[graph.producer(id).id] = true;
  }
  Builder pruned;
  Values inputs;
  for (const ValueId id : graph.inputs()) {
    pruned.set_origin(graph.producer(id).origin);
    inputs.push_back(pruned.Input(graph.input_name(id), graph.type(id)));
  }
  const Values copies =
      Inline(pruned, graph, inputs, [&](const Op& op, const Values& operands) {
        return needed[op.id] ? pruned.AddMulti(op.attrs, operands) : Values();
      });
  for (size_t i = 0; pruned.ok() && i < copies.size(); ++i)
    pruned.AddOutput(graph.outputs()[i].name, copies[i]);
  return pruned.Finish();
}

}  // namespace tilewright::importer
