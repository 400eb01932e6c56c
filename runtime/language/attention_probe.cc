#include "runtime/language/attention_probe.h"

#include <cmath>
#include <map>
#include <random>

#include "backend/host/evaluator.h"
#include "support/interrupt.h"
#include "support/text.h"

namespace tilewright {
namespace {

using Given = std::map<ValueId, Tensor>;

constexpr RunShape kShort{.tokens = 2, .context = 5};
constexpr int64_t kPast = kShort.context - kShort.tokens;
// Masks add -10,000 at the least.
constexpr double kMasked = -1000;

absl::Status OddMask() {
  return Unsupported(
      "its mask is neither causal nor a sliding window. It may have chunks or "
      "sink tokens");
}

// A step with its one sequence at the end of the context.
class Probe {
 public:
  Probe(OnnxStep step, const RunShape& run) : step_(std::move(step)) {
    const ValueId starts = graph().inputs()[1];
    common_[starts] =
        Tensor::FromInts(graph().type(starts), {run.context - run.tokens});
    const ValueId lengths = graph().inputs()[3];
    common_[lengths] = Tensor::FromInts(graph().type(lengths), {run.context});
  }

  const Graph& graph() const { return step_.graph; }
  const std::vector<FoundAttention>& layers() const { return step_.layers; }

  // Evaluates only what lies between the given values and the wanted one.
  absl::StatusOr<std::vector<double>> Evaluate(Given known,
                                               ValueId wanted) const {
    ABSL_RETURN_IF_ERROR(CheckInterrupt());
    known.insert(common_.begin(), common_.end());
    std::set<OpId> needed;
    for (std::vector<ValueId> work = {wanted}; !work.empty();) {
      const ValueId id = work.back();
      work.pop_back();
      const Op& op = graph().producer(id);
      if (known.contains(id) || !needed.insert(op.id).second) continue;
      if (op.Is<op::Input>())
        return Unsupported("its mask or its scale depends on ",
                           Quoted(graph().input_name(id)));
      work.insert(work.end(), op.operands.begin(), op.operands.end());
    }
    for (const OpId id : needed) {
      const Op& op = graph().op(id);
      std::vector<Tensor> operands;
      for (const ValueId operand : op.operands)
        operands.push_back(known.at(operand));
      ABSL_ASSIGN_OR_RETURN(const std::vector<Tensor> results,
                            EvaluateOp(graph(), op, operands));
      for (size_t i = 0; i < results.size(); ++i)
        known.emplace(op.results[i], results[i]);
    }
    return known.at(wanted).ToDoubles();
  }

  // How many keys the last query sees. They must be the latest.
  absl::StatusOr<int64_t> CountSeen(const FoundAttention& layer,
                                    int64_t context) const {
    ABSL_ASSIGN_OR_RETURN(
        const auto scores,
        Evaluate({{layer.products, Tensor(graph().type(layer.products))}},
                 layer.scores));
    if (graph().type(layer.scores).shape.back() != context)
      return Unsupported("its softmax is over more than the keys");
    auto is_masked = [](double score) { return score <= kMasked; };
    const auto row = absl::MakeSpan(scores).last(context);
    if (!std::ranges::is_partitioned(row, is_masked)) return OddMask();
    return context - std::ranges::count_if(row, is_masked);
  }

  absl::Status About(const FoundAttention& layer,
                     const absl::Status& status) const {
    return InContext(status,
                     "the attention at " +
                         graph().producer(layer.products).origin.ToString());
  }

 private:
  OnnxStep step_;
  Given common_;
};

// Works on one layer of a short step.
class LayerProbe {
 public:
  LayerProbe(const Probe& probe, const FoundAttention& layer)
      : probe_(probe),
        layer_(layer),
        heads_(type(layer.keys.past).shape[1]),
        size_(type(layer.keys.past).shape[3]) {}

  absl::StatusOr<op::Attend> Run() {
    const int64_t fresh = heads_ * kShort.tokens * size_;
    if (type(layer_.values.past).shape != type(layer_.keys.past).shape ||
        type(layer_.keys.fresh).elements() != fresh ||
        type(layer_.values.fresh).elements() != fresh ||
        type(layer_.queries).elements() % fresh != 0)
      return Unsupported("its queries, keys and values differ in their sizes");
    // A small score shows the scale, and a huge one the cap.
    constexpr double kSmall = 0x1p-10;
    constexpr double kHuge = 0x1p14;
    ABSL_ASSIGN_OR_RETURN(const double small, ScoreOf(kSmall));
    ABSL_ASSIGN_OR_RETURN(const double huge, ScoreOf(kHuge));
    const double scale = small / kSmall / static_cast<double>(size_);
    op::Attend attend{.cache = probe_.graph().input_name(layer_.keys.past),
                      .scale = Scalar::FromDouble(DType::kF32, scale)};
    if (huge / kHuge < small / kSmall / 2)
      attend.softcap = Scalar::FromDouble(DType::kF32, huge);
    ABSL_RETURN_IF_ERROR(Check(attend));
    return attend;
  }

 private:
  const TensorType& type(ValueId id) const { return probe_.graph().type(id); }

  Tensor Filled(ValueId id, double value) const {
    return Tensor::FromDoubles(type(id),
                               std::vector(type(id).elements(), value));
  }

  // Of the last query with its own key, where every key is all ones.
  absl::StatusOr<double> ScoreOf(double query) const {
    Given given = {{layer_.queries, Filled(layer_.queries, query)}};
    for (const ValueId id : {layer_.keys.past, layer_.keys.fresh})
      given[id] = Filled(id, 1);
    ABSL_ASSIGN_OR_RETURN(const auto scores,
                          probe_.Evaluate(given, layer_.scores));
    return scores.back();
  }

  // Channel `at` of a head's key or value at a position.
  double Element(const FoundAttention::Rows& rows, int64_t head,
                 int64_t position, int64_t at) const {
    if (position < kPast)
      return given_.at(rows.past)
          .Get((head * kPast + position) * size_ + at)
          .ToDouble();
    const int64_t token = position - kPast;
    const int64_t row =
        rows.is_by_token ? token * heads_ + head : head * kShort.tokens + token;
    return given_.at(rows.fresh).Get(row * size_ + at).ToDouble();
  }

  // What the op gives for one query, of all heads' tokens.
  std::vector<double> Attended(const op::Attend& attend, int64_t query,
                               int64_t window) const {
    const Tensor& queries = given_.at(layer_.queries);
    const int64_t head = query * size_ * heads_ / queries.elements();
    const int64_t last = kPast + query % kShort.tokens;
    std::vector<double> mixed(size_);
    double sum = 0;
    for (int64_t position = std::max<int64_t>(0, last + 1 - window);
         position <= last; ++position) {
      double score = 0;
      for (int64_t i = 0; i < size_; ++i)
        score += queries.Get(query * size_ + i).ToDouble() *
                 Element(layer_.keys, head, position, i) *
                 attend.scale.ToDouble();
      if (attend.softcap)
        score = std::tanh(score / attend.softcap->ToDouble()) *
                attend.softcap->ToDouble();
      sum += std::exp(score);
      for (int64_t i = 0; i < size_; ++i)
        mixed[i] += std::exp(score) * Element(layer_.values, head, position, i);
    }
    for (double& value : mixed) value /= sum;
    return mixed;
  }

  absl::Status Check(const op::Attend& attend) {
    std::mt19937 random(size_);
    for (const ValueId id :
         {layer_.queries, layer_.keys.past, layer_.keys.fresh,
          layer_.values.past, layer_.values.fresh}) {
      std::vector<double> values(type(id).elements());
      for (double& value : values)
        value = std::ldexp(static_cast<double>(random()), -31) - 1;
      given_[id] = Tensor::FromDoubles(type(id), values);
    }
    ABSL_ASSIGN_OR_RETURN(const int64_t window,
                          probe_.CountSeen(layer_, kShort.context));
    ABSL_ASSIGN_OR_RETURN(const auto found,
                          probe_.Evaluate(given_, layer_.result));
    std::vector<double> expected;
    for (int64_t query = 0; query < type(layer_.queries).elements() / size_;
         ++query)
      std::ranges::copy(Attended(attend, query, window),
                        std::back_inserter(expected));
    // Sums of a few terms under one, in f32.
    if (std::ranges::equal(found, expected, [](double a, double b) {
          return std::fabs(a - b) < 1e-4;
        }))
      return absl::OkStatus();
    return Unsupported(
        "it is not causal attention with just a scale, a cap and a sliding "
        "window. It may have a bias or a sink");
  }

  const Probe& probe_;
  const FoundAttention& layer_;
  const int64_t heads_;  // Of the keys.
  const int64_t size_;
  Given given_;
};

}  // namespace

absl::StatusOr<std::vector<op::Attend>> ProbeAttention(
    const OnnxDecoderFile& file) {
  ABSL_ASSIGN_OR_RETURN(OnnxStep step,
                        ImportStep(file, kShort, /*widens=*/true));
  const Probe probe(std::move(step), kShort);
  std::vector<op::Attend> layers;
  for (const FoundAttention& layer : probe.layers()) {
    absl::StatusOr<op::Attend> attend = LayerProbe(probe, layer).Run();
    ABSL_RETURN_IF_ERROR(probe.About(layer, attend.status()));
    layers.push_back(*std::move(attend));
  }
  return layers;
}

absl::Status ProbeWindows(const OnnxDecoderFile& file, int64_t context,
                          std::vector<op::Attend>& layers) {
  // A window has the same length one token earlier, and a chunk doesn't.
  for (const int64_t length : {context, context - 1}) {
    const RunShape run{.context = length};
    ABSL_ASSIGN_OR_RETURN(OnnxStep step, ImportStep(file, run));
    const Probe probe(std::move(step), run);
    for (size_t i = 0; i < std::min(layers.size(), probe.layers().size());
         ++i) {
      const FoundAttention& layer = probe.layers()[i];
      const absl::StatusOr<int64_t> seen = probe.CountSeen(layer, length);
      ABSL_RETURN_IF_ERROR(probe.About(layer, seen.status()));
      std::optional<int64_t>& window = layers[i].window;
      if (length == context && *seen < context) window = *seen;
      if (*seen != window.value_or(length))
        return probe.About(layer, OddMask());
    }
    if (length <= 2 || std::ranges::none_of(layers, [](const op::Attend& one) {
          return one.window.has_value();
        }))
      break;
  }
  return absl::OkStatus();
}

}  // namespace tilewright
