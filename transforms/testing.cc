#include "transforms/testing.h"

#include <random>
#include <string>

#include "absl/strings/str_join.h"
#include "backend/host/evaluator.h"
#include "ir/builder.h"
#include "ir/parser.h"
#include "ir/printer.h"

namespace tilewright {
namespace {

// Puts the inputs first, then each op just before its first use, then dead ops.
absl::StatusOr<Graph> InOrderOfUse(const Graph& graph) {
  Builder builder;
  IdVector<ValueId, Value> values(graph.value_count());
  auto copy = [&](auto& self, ValueId id) -> Value {
    if (values[id] != Value()) return values[id];
    const Op& op = graph.producer(id);
    Values operands;
    for (const ValueId in : op.operands) operands.push_back(self(self, in));
    builder.set_origin(op.origin);
    const Values results = builder.AddMulti(op.attrs, operands);
    for (size_t i = 0; i < results.size(); ++i)
      values[op.results[i]] = results[i];
    return values[id];
  };
  for (const ValueId id : graph.inputs()) copy(copy, id);
  for (const auto& [name, id] : graph.outputs()) {
    builder.AddOutput(name, copy(copy, id));
  }
  for (int64_t i = 0; i < graph.value_count(); ++i) copy(copy, ValueId(i));
  return builder.Finish();
}

template <typename T>
T OrDie(absl::StatusOr<T> result) {
  CHECK_OK(result.status());
  return *std::move(result);
}

}  // namespace

Graph Parse(std::string_view text) {
  constexpr std::string_view kRamp = "RAMP(";
  std::string expanded(text);
  for (size_t at = 0; (at = expanded.find(kRamp)) != std::string::npos;) {
    const size_t length = expanded.find(')', at) - at;
    const std::string type =
        expanded.substr(at + kRamp.size(), length - kRamp.size());
    const Graph one =
        OrDie(ParseGraph("%x = input() type=" + type + " return"));
    const Dims values = Range(0, one.type(ValueId(0)).elements());
    expanded.replace(at, length + 1,
                     absl::StrCat(type, "{", absl::StrJoin(values, ","), "}"));
  }
  return OrDie(ParseGraph(expanded));
}

Graph Transformed(PassFunction pass, const Graph& graph) {
  return OrDie(RunPasses(graph, {{"under test", pass}}));
}

Tensor SeededTensor(const TensorType& type, uint32_t seed) {
  std::mt19937 random(seed);
  std::vector<int64_t> values(type.elements());
  for (int64_t& value : values) {
    value =
        static_cast<int64_t>(random() % (type.dtype == DType::kBool ? 2 : 5));
    if (type.dtype != DType::kBool) value -= 2;
  }
  return Tensor::FromInts(type, values);
}

Graph SeededConv(DType dtype, uint32_t seed) {
  std::mt19937 random(seed);
  auto below = [&](int64_t end) {
    return static_cast<int64_t>(random() % end);
  };
  auto operand = [&] {
    return ConvOperandAxis{below(2), below(2), 1 + below(4),
                           below(4), below(4), below(2) == 1};
  };
  op::Conv conv{1 + below(3)};
  Dims x = {1 + below(2), conv.groups * (1 + below(2))};
  Dims w = {conv.groups * (1 + below(2)), x[1] / conv.groups};
  while (conv.axes.size() <= seed % 2) {
    const ConvAxis axis{operand(),
                        operand(),
                        {below(3), below(3), 1 + below(4), below(2), below(2)}};
    const int64_t field = 1 + below(6);
    const int64_t taps = 1 + below(5);
    if (axis.OutputSize(field, taps).value_or(0) >
        axis.output.pad_low + axis.output.pad_high) {
      conv.axes.push_back(axis);
      x.push_back(field);
      w.push_back(taps);
    }
  }
  Builder builder;
  builder.AddOutput("y", builder.Add(conv, {builder.Input("x", {dtype, x}),
                                            builder.Input("w", {dtype, w})}));
  return OrDie(builder.Finish());
}

void ExpectSameValues(const Graph& a, const Graph& b) {
  // Enough draws for a condition to go both ways.
  for (uint32_t draw = 0; draw < 4; ++draw) {
    std::vector<Tensor> inputs;
    for (const ValueId id : a.inputs()) {
      inputs.push_back(SeededTensor(a.type(id), draw * 100 + inputs.size()));
    }
    const std::vector<Tensor> expected = OrDie(Evaluate(a, inputs));
    const std::vector<Tensor> found = OrDie(Evaluate(b, inputs));
    ASSERT_EQ(found.size(), expected.size());
    for (size_t i = 0; i < found.size(); ++i) {
      ASSERT_EQ(found[i].type(), expected[i].type());
      ASSERT_THAT(found[i].ToDoubles(),
                  testing::Pointwise(testing::NanSensitiveDoubleNear(0),
                                     expected[i].ToDoubles()))
          << "output " << i << " of\n"
          << ToText(a, 16) << "changed in\n"
          << ToText(b, 16);
    }
  }
}

void ExpectRewrite(PassFunction pass, std::string_view before,
                   std::string_view after) {
  const Graph graph = Parse(before);
  const Graph result = Transformed(pass, graph);
  EXPECT_EQ(ToText(Transformed(InOrderOfUse, result)),
            ToText(Transformed(InOrderOfUse, Parse(after))));
  ExpectSameValues(graph, result);
}

}  // namespace tilewright
