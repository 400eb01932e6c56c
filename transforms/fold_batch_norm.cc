#include "transforms/fold_batch_norm.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "ir/compose.h"
#include "transforms/deferred_op.h"
#include "transforms/remove_dead.h"

namespace tilewright {
namespace {

// A chain takes host memory for each channel, even where no weight is stored.
constexpr int64_t kMaxChannels = int64_t{1} << 24;

// Weights are read whole to see whether they can take a scale.
constexpr int64_t kMaxCheckedElements = int64_t{1} << 27;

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

// Calls visit(index, channel, weight) for each element.
template <typename Visitor>
void ForEachWeight(const Tensor& weights, Channels channels, Visitor visit) {
  auto each = [&](auto get) {
    for (int64_t i = 0, elements = weights.elements(); i < elements;) {
      for (int64_t channel = 0; channel < channels.count; ++channel) {
        for (const int64_t end = i + channels.run; i < end; ++i)
          visit(i, channel, get(i));
      }
    }
  };
  if (weights.dtype() != DType::kF32)
    return each([&](int64_t i) { return weights.Get(i).ToDouble(); });
  each([from = weights.As<float>().data()](int64_t i) {
    return double{from[i]};
  });
}

// Whether `stored` holds the weights times their channels' factors.
bool CanScale(const Parameter& weights, Channels channels,
              const PerChannel& factors, DType stored) {
  // No trained weight is within 2^16 of the ends of f32's range, so that is not
  // worth reading a file for.
  const bool is_safe =
      stored != DType::kF16 && std::ranges::all_of(factors, [](double one) {
        return one == 0 || std::abs(std::ilogb(one)) < 16;
      });
  if (weights.is_missing() || (is_safe && !weights.is_held())) return true;
  if (weights.elements() > kMaxCheckedElements) return is_safe;
  const absl::StatusOr<Tensor> values = weights.Read();
  if (!values.ok()) return false;
  PerChannel largest(channels.count);
  ForEachWeight(*values, channels, [&](int64_t, int64_t channel, double one) {
    largest[channel] = std::max(largest[channel], std::fabs(one));
  });
  return std::ranges::equal(largest, factors, [&](double most, double factor) {
    return Holds(stored, most, most * std::fabs(factor));
  });
}

Parameter Scaled(const Parameter& weights, Channels channels,
                 const PerChannel& factors) {
  auto scale = [channels](absl::Span<const Tensor> in) {
    const DType type = in[0].dtype();
    const double* by = in[1].As<double>().data();
    Tensor scaled(in[0].type());
    auto* floats = reinterpret_cast<float*>(scaled.mutable_data());
    ForEachWeight(in[0], channels, [&](int64_t i, int64_t channel, double one) {
      if (type == DType::kF32) {
        floats[i] = static_cast<float>(one * by[channel]);
      } else {
        scaled.Set(i, Scalar::FromDouble(type, one * by[channel]));
      }
    });
    return scaled;
  };
  return Parameter::Derived(
      weights.type(),
      {absl::StrCat("scale runs of ", channels.run),
       {weights, Tensor::FromDoubles({DType::kF64, {channels.count}}, factors)},
       scale});
}

// Ops after a product whose result is scale * product + bias.
struct Chain {
  PerChannel scale;
  PerChannel bias;
  std::vector<const Op*> ops;  // Ends with a map.
  int maps = 0;
};

// The value of a constant, or of a short row of reshapes and permutes of one.
std::optional<Parameter> StoredValue(const Graph& graph, ValueId id,
                                     int views_left = 8) {
  const Op& op = graph.producer(id);
  if (const auto* constant = op.As<op::Constant>()) return constant->value;
  if (views_left == 0 || !(op.Is<op::Reshape>() || op.Is<op::Permute>()))
    return std::nullopt;
  const auto operand = StoredValue(graph, op.operands[0], views_left - 1);
  if (!operand) return std::nullopt;
  return Deferred(graph, op, id, {*operand});
}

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
  const bool is_one = type.elements() == 1;
  if (!is_one && !IsPerChannel(type.shape, graph.type(operand).shape, channels))
    return std::nullopt;
  const std::optional<Parameter> stored = StoredValue(graph, core);
  if (!stored) return std::nullopt;
  const absl::StatusOr<Tensor> values = stored->Peek();
  if (!values.ok()) return std::nullopt;
  return is_one ? PerChannel(channels.count, values->Get(0).ToDouble())
                : values->ToDoubles();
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
  return map != nullptr && map->expr.is_cast() &&
         (map->expr.type() == own || map->expr.type() == WideType(own));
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
    const auto weights = StoredValue(graph, product.operands[1]);
    const Channels channels =
        ChannelsAlong(weight_type.shape, product.Is<op::Conv>() ? 0 : 2);
    if (!weights || !CanScale(*weights, channels, chain.scale, stored))
      return false;
    operands[1] = builder.Constant(Scaled(*weights, channels, chain.scale));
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
