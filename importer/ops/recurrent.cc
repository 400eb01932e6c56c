// RNN, GRU and LSTM. Each direction is one product over all of the input, and
// then a loop that has only the recurrent product in it.

#include <algorithm>
#include <array>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "importer/ops/families.h"
#include "importer/ops/formulas.h"
#include "importer/ops/loops.h"
#include "importer/ops/named_activations.h"
#include "importer/ops/quantized.h"

namespace tilewright::importer {
namespace {

using Activation = std::function<Value(Value)>;

// With a scale, the weights are centred integers, and `x` is quantised too.
Value Multiply(Value x, Value weights, std::optional<Value> scale) {
  return scale ? DynamicMatmul(x, weights, *scale) : Matmul(x, weights);
}

// What a cell has for one step in one direction.
struct Cell {
  absl::Span<const Activation> activations;
  std::optional<double> clip;
  bool variant = false;  // linear_before_reset, or input_forget.
  Value x;               // The input's part of the gates, with its bias.
  Value recurrence;      // [hidden, gates * hidden]
  Value bias;            // Of the recurrent product.
  std::optional<Value> peepholes;
  std::optional<Value> scale;  // Of a quantised recurrence, for all gates.

  Value Activate(int which, Value sum) const {
    return activations[which](clip ? Clamp(sum, -*clip, *clip) : sum);
  }
  // The columns of `count` gates.
  Value Gates(Value all, int first, int count = 1) const {
    const int64_t hidden = recurrence.dim(0);
    return Slice(all, -1, first * hidden, count * hidden);
  }
  Value Recur(Value h, int first, int count) const {
    return Multiply(h, Gates(recurrence, first, count), scale) +
           Gates(bias, first, count);
  }
};

Values RnnStep(const Cell& cell, const Values& state) {
  return {cell.Activate(0, cell.x + cell.Recur(state[0], 0, 1))};
}

Values GruStep(const Cell& cell, const Values& state) {
  const Value h = state[0];
  const Value recurrent = cell.Recur(h, 0, cell.variant ? 3 : 2);
  const Value gates =
      cell.Activate(0, cell.Gates(cell.x, 0, 2) + cell.Gates(recurrent, 0, 2));
  const Value update = cell.Gates(gates, 0);
  const Value reset = cell.Gates(gates, 1);
  const Value memory = cell.variant ? reset * cell.Gates(recurrent, 2)
                                    : cell.Recur(reset * h, 2, 1);
  const Value candidate = cell.Activate(1, cell.Gates(cell.x, 2) + memory);
  return {(1 - update) * candidate + update * h};
}

Values LstmStep(const Cell& cell, const Values& state) {
  const Value sums = cell.x + cell.Recur(state[0], 0, 4);
  auto gate = [&](int which, Value c) {
    const Value sum = cell.Gates(sums, which);
    return cell.Activate(
        0, cell.peepholes ? sum + cell.Gates(*cell.peepholes, which) * c : sum);
  };
  const Value input = gate(0, state[1]);
  const Value forget = cell.variant ? 1 - input : gate(2, state[1]);
  const Value c =
      forget * state[1] + input * cell.Activate(1, cell.Gates(sums, 3));
  return {gate(1, c) * cell.activations[2](c), c};
}

struct CellKind {
  Values (*step)(const Cell&, const Values& state);
  int gates;
  int states;
  Names activations;
  std::string_view variant;
  bool is_quantized = false;
};

// The last two are a quantised layer's, and each has its zero point next.
enum Input : uint8_t {
  kX,
  kW,
  kR,
  kBias,
  kLengths,
  kState,
  kPeepholes = 7,
  kWScale,
  kRScale = 10
};

// The activations of every direction. Each takes the next of the alphas and
// the betas, if it has such a parameter.
std::vector<Activation> ReadActivations(Node& node, const CellKind& kind,
                                        int64_t directions) {
  Names names = node.Strings("activations");
  const size_t needed = kind.activations.size() * directions;
  for (size_t i = 0; !node.has("activations") && i < needed; ++i) {
    names.push_back(kind.activations[i % kind.activations.size()]);
  }
  node.Check(names.size() >= needed, "it has ", names.size(),
             " activations, but needs ", needed);
  std::vector<double> alphas = node.Floats("activation_alpha");
  std::vector<double> betas = node.Floats("activation_beta");
  auto next = [](std::vector<double>& list, std::optional<double> standard) {
    if (!standard || list.empty()) return standard.value_or(0);
    const double value = list.front();
    list.erase(list.begin());
    return value;
  };
  std::vector<Activation> activations;
  for (const std::string& name : names) {
    const NamedActivation* found = FindActivation(node, name);
    if (found == nullptr) break;
    activations.emplace_back([found, alpha = next(alphas, found->first),
                              beta = next(betas, found->second)](Value x) {
      return found->apply(x, alpha, beta);
    });
  }
  return activations;
}

class Layer {
 public:
  Layer(Node& node, const CellKind& kind)
      : node_(node),
        kind_(kind),
        direction_(
            node.Choice("direction", {"forward", "reverse", "bidirectional"})),
        directions_(direction_ == "bidirectional" ? 2 : 1),
        batch_axis_(node.Flag("layout") ? 0 : 1),
        x_(MoveAxis(node.input(kX), batch_axis_, 1)),
        hidden_(node.Int("hidden_size", StoredHiddenSize())),
        activations_(ReadActivations(node, kind, directions_)) {
    node.CheckRank(x_, "the input", 3, 3);
    node.Check(hidden_ == StoredHiddenSize(), "hidden_size is ", hidden_,
               ", but R is ", node.input(kR).type());
  }

  Values Import() {
    std::vector<Values> parts(1 + kind_.states);
    for (int direction = 0; direction < directions_; ++direction) {
      const Values results = node_.ok() ? Run(direction) : Values();
      if (!node_.ok()) return {};
      parts[0].push_back(Unsqueeze(results.back(), 1));
      for (int i = 0; i < kind_.states; ++i) {
        parts[1 + i].push_back(Unsqueeze(results[i], 0));
      }
    }
    Values outputs;
    for (const Values& part : parts) {
      const Value joined = Concat(part, -3);
      outputs.push_back(batch_axis_ == 0 ? MoveAxis(joined, -2, 0) : joined);
    }
    return outputs;
  }

 private:
  // One direction's part of an input, which is zero if the input is absent.
  Value Part(int index, int direction, const Dims& shape) const {
    if (!node_.has_input(index)) {
      return Full(node_.builder(), {x_.dtype()}, shape);
    }
    Value all = node_.input(index);
    if (index >= kState && index < kPeepholes) {
      all = MoveAxis(all, batch_axis_, 1);
    }
    const Dims expected = Join({{directions_}, shape});
    node_.Check(all.shape() == expected, "input ", index, " has the shape ",
                ToString(all.shape()), ", but must have ", ToString(expected));
    return Reshape(Slice(all, 0, direction, 1), shape);
  }

  // Quantised weights are stored transposed.
  int64_t StoredHiddenSize() const {
    return node_.input(kR).dim(kind_.is_quantized ? -2 : -1);
  }

  // One direction's scales or zero points: one, or one for each column.
  Value ColumnsOf(int index, int direction) const {
    return Flatten(Slice(node_.input(index), 0, direction, 1), 0);
  }

  // One direction's weights, as [depth, gates * hidden].
  Value Weights(int index, int scale, int direction, int64_t depth) const {
    const int64_t width = kind_.gates * hidden_;
    if (!kind_.is_quantized)
      return Transpose(Part(index, direction, {width, depth}), {1, 0});
    const Value stored =
        Cast(Part(index, direction, {depth, width}), DType::kI32);
    return stored - Cast(ColumnsOf(scale + 1, direction), DType::kI32);
  }

  // Gives the last states, and then the output at every time.
  Values Run(int direction) {
    enum Fixed : uint8_t { kInputs, kRecurrence, kRecurrentBias, kPeep, kLive };
    const int64_t width = kind_.gates * hidden_;
    const int64_t time = x_.dim(0);
    const int64_t batch = x_.dim(1);
    const Dims reversed =
        direction == 1 || direction_ == "reverse" ? Dims{0} : Dims();
    const Value bias = Part(kBias, direction, {2 * width});
    const Value weight = Weights(kW, kWScale, direction, x_.dim(2));
    const Value projected = Multiply(
        x_, weight,
        kind_.is_quantized ? std::optional(ColumnsOf(kWScale, direction))
                           : std::nullopt);
    LoopSpec spec{.trips = time, .stacks = true};
    // As a matrix it can be laid out once for the loop, which takes its rows.
    const Value inputs =
        Reshape(projected + Slice(bias, 0, 0, width), {time, batch * width});
    spec.fixed = {Reverse(inputs, reversed),
                  Weights(kR, kRScale, direction, hidden_),
                  Slice(bias, 0, width, width),
                  Part(kPeepholes, direction,
                       {node_.has_input(kPeepholes) ? 3 * hidden_ : 0})};
    if (node_.has_input(kLengths)) {
      const Value lengths =
          Reshape(Cast(node_.input(kLengths), DType::kI64), {batch, 1});
      spec.fixed.push_back(Reverse(
          Less(Iota(node_.builder(), {time, batch, 1}, 0), lengths), reversed));
    }
    if (kind_.is_quantized) spec.fixed.push_back(ColumnsOf(kRScale, direction));
    for (int i = 0; i < kind_.states; ++i) {
      spec.carried.emplace_back(Part(kState + i, direction, {batch, hidden_}));
    }
    Cell cell{.activations = absl::MakeSpan(activations_)
                                 .subspan(direction * kind_.activations.size()),
              .variant = node_.Flag(kind_.variant)};
    if (node_.has("clip")) cell.clip = node_.Float("clip");

    Values results = TensorsOf(Iterate(node_, spec, [&](const StepInputs& in) {
      cell.x = Reshape(in.Element(in.fixed[kInputs]), {batch, width});
      cell.recurrence = in.fixed[kRecurrence];
      cell.bias = in.fixed[kRecurrentBias];
      if (node_.has_input(kPeepholes)) cell.peepholes = in.fixed[kPeep];
      if (kind_.is_quantized) cell.scale = in.fixed.back();
      const Values before = TensorsOf(in.carried);
      Values after = kind_.step(cell, before);
      Value y = after[0];
      // Past its end a sequence keeps its state, and gives zeros.
      if (node_.has_input(kLengths)) {
        const Value live = in.Element(in.fixed[kLive]);
        y = Select(live, y, Like(y, 0));
        for (int i = 0; i < kind_.states; ++i) {
          after[i] = Select(live, after[i], before[i]);
        }
      }
      return StepOutputs{.carried = {after.begin(), after.end()},
                         .stacked = {y}};
    }));
    if (node_.ok()) results.back() = Reverse(results.back(), reversed);
    return results;
  }

  Node& node_;
  const CellKind& kind_;
  std::string direction_;
  int64_t directions_;
  int64_t batch_axis_;
  Value x_;  // [time, batch, input]
  int64_t hidden_;
  std::vector<Activation> activations_;
};

Values Rnn(Node& node) {
  return Layer(node, {RnnStep, 1, 1, {"Tanh"}}).Import();
}

Values Gru(Node& node) {
  return Layer(node,
               {GruStep, 3, 1, {"Sigmoid", "Tanh"}, "linear_before_reset"})
      .Import();
}

template <bool kQuantized>
Values Lstm(Node& node) {
  return Layer(node, {LstmStep,
                      4,
                      2,
                      {"Sigmoid", "Tanh", "Tanh"},
                      "input_forget",
                      kQuantized})
      .Import();
}

constexpr auto kOps = std::to_array<OpEntry>({
    {"GRU", Gru},
    {"LSTM", Lstm<false>},
    {"RNN", Rnn},
    {"com.microsoft.DynamicQuantizeLSTM", Lstm<true>},
});

}  // namespace

OpEntries RecurrentOps() { return kOps; }

}  // namespace tilewright::importer
