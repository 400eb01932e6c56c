#include "transforms/fold_batch_norm.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <ranges>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "backend/host/evaluator.h"
#include "ir/compose.h"
#include "transforms/remove_dead.h"

namespace tilewright {
namespace {

// A chain takes host memory for each channel, even where no weight is stored.
constexpr int64_t kMaxChannels = int64_t{1} << 24;

using PerChannel = std::vector<double>;

// Element i of a tensor, in row-major order, is of channel i / run % count. A
// reshape leaves that as it is.
struct Channels {
  int64_t count;
  int64_t run;
};

Channels ChannelsAlong(const Dims& shape, int axis) {
  return {shape[axis], RowMajorStrides(shape)[axis]};
}

// Whether a broadcast of `core` to `shape` has one element for each channel.
bool IsPerChannel(const Dims& core, const Dims& shape, Channels channels) {
  if (Product(core) != channels.count) return false;
  const Dims strides = RowMajorStrides(shape);
  for (size_t d = 0; d < core.size(); ++d) {
    if (core[d] > 1 && (strides[d] < channels.run ||
                        strides[d] * core[d] > channels.run * channels.count)) {
      return false;
    }
  }
  return true;
}

// Whether `type` holds a channel's weights once their largest goes from
// `before` to `after`. Far below its least normal value, under 8 bits would be
// left.
bool Holds(DType type, double before, double after) {
  const double least = type == DType::kF16 ? 0x1p-17 : 0x1p-126;
  return after <= Scalar::Highest(type).ToDouble() &&
         (after >= std::min(least, before) || after == 0);
}

// The weights times their channels' factors, unless `stored` can't hold them.
std::optional<Tensor> Scaled(const Tensor& weights, Channels channels,
                             const PerChannel& factors, DType stored) {
  Tensor scaled(weights.type());
  PerChannel largest(channels.count);
  const int64_t elements = weights.elements();
  auto scale_each = [&](auto get, auto set) {
    for (int64_t i = 0; i < elements;) {
      for (int64_t channel = 0; channel < channels.count; ++channel) {
        double most = largest[channel];
        for (const int64_t end = i + channels.run; i < end; ++i) {
          const double weight = get(i);
          most = std::max(most, std::fabs(weight));
          set(i, weight * factors[channel]);
        }
        largest[channel] = most;
      }
    }
  };
  if (weights.dtype() == DType::kF32) {
    const float* from = weights.As<float>().data();
    auto* to = reinterpret_cast<float*>(scaled.mutable_data());
    scale_each([&](int64_t i) { return from[i]; },
               [&](int64_t i, double x) { to[i] = static_cast<float>(x); });
  } else {
    scale_each([&](int64_t i) { return weights.Get(i).ToDouble(); },
               [&](int64_t i, double x) {
                 scaled.Set(i, Scalar::FromDouble(weights.dtype(), x));
               });
  }
  for (int64_t channel = 0; channel < channels.count; ++channel) {
    if (!Holds(stored, largest[channel],
               largest[channel] * std::fabs(factors[channel])))
      return std::nullopt;
  }
  return scaled;
}

// Ops after a product whose result is scale * product + bias.
struct Chain {
  PerChannel scale;
  PerChannel bias;
  std::vector<const Op*> ops;  // Ends with a map.
  int maps = 0;
};

// A constant, or a short row of reshapes and permutes of one.
class StoredValue {
 public:
  StoredValue(const Graph& graph, ValueId id) : graph_(graph) {
    const Op* op = &graph.producer(id);
    while ((op->Is<op::Reshape>() || op->Is<op::Permute>()) &&
           views_.size() < kMaxViews) {
      views_.push_back(op);
      op = &graph.producer(op->operands.front());
    }
    constant_ = op->As<op::Constant>();
  }

  bool exists() const { return constant_ != nullptr; }

  Tensor Read() const {
    Tensor tensor = constant_->value;
    for (const Op* view : std::views::reverse(views_)) {
      tensor = EvaluateOp(graph_, *view, {tensor}).value().front();
    }
    return tensor;
  }

 private:
  static constexpr size_t kMaxViews = 8;

  const Graph& graph_;
  std::vector<const Op*> views_;
  const op::Constant* constant_;
};

// The value for each channel of an argument or a constant in `map`.
std::optional<PerChannel> FactorsOf(const Graph& graph, const Op& map,
                                    const Instruction& leaf,
                                    Channels channels) {
  if (leaf.fn == Fn::kConst) {
    return PerChannel(channels.count,
                      Scalar{leaf.type, leaf.immediate}.ToDouble());
  }
  if (leaf.fn != Fn::kArg) return std::nullopt;
  const ValueId operand = map.operands[leaf.immediate];
  const Op& producer = graph.producer(operand);
  const ValueId core =
      producer.Is<op::Broadcast>() ? producer.operands.front() : operand;
  const TensorType& type = graph.type(core);
  const StoredValue stored(graph, core);
  if (!stored.exists()) return std::nullopt;
  if (type.elements() == 1) {
    return PerChannel(channels.count, stored.Read().Get(0).ToDouble());
  }
  if (!IsPerChannel(type.shape, graph.type(operand).shape, channels)) {
    return std::nullopt;
  }
  return stored.Read().ToDoubles();
}

// Applies `map` of `x` to the chain's scale and bias, if it is affine and
// leaves the bias within `stored`.
bool Extend(const Graph& graph, const Op& map, ValueId x, Channels channels,
            DType stored, Chain& chain) {
  const std::vector<Instruction>& code = map.As<op::Map>()->expr.code;
  const auto& [fn, type, operands, immediate] = code.back();
  if (fn != Fn::kAdd && fn != Fn::kSub && fn != Fn::kMul && fn != Fn::kDiv) {
    return false;
  }
  auto is_x = [&](int at) {
    return code[at].fn == Fn::kArg && map.operands[code[at].immediate] == x;
  };
  const bool x_first = is_x(operands[0]);
  if (!x_first && (fn == Fn::kDiv || !is_x(operands[1]))) return false;
  const std::optional<PerChannel> factors =
      FactorsOf(graph, map, code[operands[x_first ? 1 : 0]], channels);
  if (!factors) return false;
  PerChannel scale = chain.scale;
  PerChannel bias = chain.bias;
  for (int64_t c = 0; c < channels.count; ++c) {
    const double k = (*factors)[c];
    double times = 1;
    double plus = 0;
    if (fn == Fn::kMul || fn == Fn::kDiv) {
      times = fn == Fn::kMul ? k : 1 / k;
    } else {
      plus = fn == Fn::kSub && x_first ? -k : k;
      times = fn == Fn::kSub && !x_first ? -1 : 1;
    }
    scale[c] *= times;
    bias[c] = bias[c] * times + plus;
    if (!std::isfinite(k) || !std::isfinite(scale[c]) ||
        !std::isfinite(Scalar::FromDouble(stored, bias[c]).ToDouble())) {
      return false;
    }
  }
  chain.scale = std::move(scale);
  chain.bias = std::move(bias);
  return true;
}

// As a batch norm in 16 bits has, to f32 and back.
bool IsCastBetween(const Op& op, DType own) {
  const auto* map = op.As<op::Map>();
  if (map == nullptr || map->expr.code.size() != 2) return false;
  const Instruction& cast = map->expr.code.back();
  return cast.fn == Fn::kCast &&
         (cast.type == own || cast.type == WideType(own));
}

Chain FindChain(const Graph& graph, ValueId x, Channels channels,
                DType stored) {
  const DType own = graph.type(x).dtype;
  Chain chain{PerChannel(channels.count, 1), PerChannel(channels.count, 0)};
  Chain longest = chain;
  while (graph.users(x).size() == 1 && !graph.is_output(x)) {
    const Op& user = graph.op(graph.users(x).front());
    if (user.Is<op::Map>() && Extend(graph, user, x, channels, stored, chain)) {
      ++chain.maps;
    } else if (!user.Is<op::Reshape>() && !IsCastBetween(user, own)) {
      break;
    }
    chain.ops.push_back(&user);
    x = user.results.front();
    if (!user.Is<op::Map>() || graph.type(x).dtype != own) continue;
    longest.scale = chain.scale;
    longest.bias = chain.bias;
    longest.maps = chain.maps;
    longest.ops.insert(longest.ops.end(),
                       chain.ops.begin() + std::ssize(longest.ops),
                       chain.ops.end());
  }
  return longest;
}

bool AllAre(const PerChannel& values, double value) {
  return std::ranges::count(values, value) == std::ssize(values);
}

bool IsBareProduct(const Op& op) {
  const auto* conv = op.As<op::Conv>();
  const auto* matmul = op.As<op::Matmul>();
  return (conv != nullptr && conv->epilogue.empty()) ||
         (matmul != nullptr && matmul->epilogue.empty());
}

// What stands for each op that a fold has replaced. Nothing, but for the last.
using Replaced = absl::flat_hash_map<OpId, Values>;

// Adds the folded form of `product` and the chain after it, if there is one.
bool Fold(const Graph& graph, const Op& product, DType narrow,
          Rewriter& rewriter, Replaced& replaced) {
  const TensorType& type = graph.type(product.results.front());
  const TensorType& weight_type = graph.type(product.operands[1]);
  // FP8 has too few bits to take a scale.
  if (!IsFloat(type.dtype) || BitsOf(weight_type.dtype) < 16 ||
      type.elements() == 0) {
    return false;
  }
  const int axis = product.Is<op::Conv>() ? 1 : 2;
  if (type.shape[axis] > kMaxChannels) return false;
  const DType stored = type.dtype == DType::kF32 ? narrow : type.dtype;
  const Chain chain = FindChain(graph, product.results.front(),
                                ChannelsAlong(type.shape, axis), stored);
  Builder& builder = rewriter.builder();
  Values operands = rewriter.OperandsOf(product);
  if (AllAre(chain.scale, 1)) {
    if (chain.maps < 2) return false;
  } else {
    const StoredValue weights(graph, product.operands[1]);
    if (!weights.exists()) return false;
    const std::optional<Tensor> scaled =
        Scaled(weights.Read(),
               ChannelsAlong(weight_type.shape, product.Is<op::Conv>() ? 0 : 2),
               chain.scale, stored);
    if (!scaled) return false;
    operands[1] = builder.Constant(*scaled);
  }
  Value result = builder.Add(product.attrs, operands);
  const Op& last = *chain.ops.back();
  builder.set_origin(last.origin);
  if (!AllAre(chain.bias, 0)) {
    Dims shape(type.rank(), 1);
    shape[axis] = type.shape[axis];
    result = result + builder.Constant(
                          Tensor::FromDoubles({type.dtype, shape}, chain.bias));
  }
  for (const Op* op : chain.ops) replaced[op->id] = {};
  replaced[last.id] = {Reshape(result, graph.type(last.results.front()).shape)};
  return true;
}

}  // namespace

absl::StatusOr<Graph> FoldBatchNorm(const Graph& graph) {
  return FoldBatchNormFor(graph, DType::kF32);
}

absl::StatusOr<Graph> FoldBatchNormFor(const Graph& graph, DType narrow) {
  Replaced replaced;
  auto rule = [&](const Op& op, Rewriter& rewriter) -> std::optional<Values> {
    if (const auto it = replaced.find(op.id); it != replaced.end()) {
      return it->second;
    }
    if (IsBareProduct(op) && Fold(graph, op, narrow, rewriter, replaced))
      return Values();
    return std::nullopt;
  };
  return RewriteAndRemoveDead(graph, rule);
}

}  // namespace tilewright
