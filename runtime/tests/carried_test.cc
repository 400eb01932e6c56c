// Loops overwrite what they carry, often in place. Whatever a body does with
// the old values, it must see them whole.

#include "runtime/tests/random_graphs.h"

namespace tilewright {
namespace {

constexpr int kCarried = 3;
TensorType StateType() { return {DType::kI32, {12, 40}}; }

Values RandomLoop(RandomGraph& g, const Values& operands, int depth);

Value RandomOp(RandomGraph& g, Values& pool, Value iteration, int depth) {
  auto any = [&] { return pool[g.Between(0, std::ssize(pool) - 1)]; };
  const Value x = any();
  const Value y = any();
  const Dims shape = x.shape();
  switch (g.Between(0, depth < 1 ? 6 : 5)) {
    case 0:
      return Reverse(x, {g.Between(0, 1)});
    case 1:
      return Reshape(Transpose(x, {1, 0}), shape);
    case 2:
      return Reshape(Reshape(x, {4, 120}) - Reshape(y, {4, 120}), shape);
    case 3:
      return x + Reduce(Fn::kMax, y, {g.Between(0, 1)});
    case 4: {
      const Values operands = {Reshape(x, {1, 12, 40}),
                               Reshape(iteration, {1, 1}),
                               Reshape(Slice(y, 0, 5, 1), {1, 1, 40})};
      return Reshape(x.builder().Add(op::Scatter{Fn::kAdd}, operands), shape);
    }
    case 5:
      return x + y;
    default: {
      const Values results = RandomLoop(g, {x, y, any(), any()}, depth + 1);
      pool.insert(pool.end(), results.begin() + 1, results.end());
      return results[0];
    }
  }
}

// The last operand is fixed.
Values RandomLoop(RandomGraph& g, const Values& operands, int depth) {
  const Scalar yes = Scalar::FromInt(DType::kBool, 1);
  Builder body;
  const Value iteration = body.Input("", {DType::kI64, {}});
  Values pool;
  for (const Value& operand : operands)
    pool.push_back(body.Input("", operand.type()));
  for (int64_t ops = g.Between(1, 5); ops > 0; --ops) {
    const Value result = RandomOp(g, pool, iteration, depth);
    pool.push_back(result);
  }
  body.AddOutput("", Full(body, yes));
  for (int i = 0; i < kCarried; ++i) {
    const int64_t first = g.OneIn(3) ? 0 : std::ssize(operands);
    body.AddOutput("", pool[g.Between(first, std::ssize(pool) - 1)]);
  }
  Builder& outer = operands[0].builder();
  Values all = {Full(outer, yes)};
  all.insert(all.end(), operands.begin(), operands.end());
  return outer.AddMulti(
      op::Loop{3, std::make_shared<Graph>(body.Finish().value())}, all);
}

TEST(CarriedTest, RandomBodiesMatchTheHost) {
  for (uint32_t seed = 0; seed < 1500 && !HasFailure(); ++seed) {
    RandomGraph g(seed);
    Values operands;
    for (int i = 0; i <= kCarried; ++i) operands.push_back(g.Leaf(StateType()));
    EXPECT_TRUE(g.ExpectMatchesHost(RandomLoop(g, operands, 0),
                                    TestTarget(g.AnyOf({1, 7, 16}))));
  }
}

}  // namespace
}  // namespace tilewright
