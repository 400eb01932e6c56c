// Seeded random graphs, and their comparison with the host evaluator.

#pragma once

#include <cstdint>
#include <random>
#include <string>
#include <vector>

#include "backend/target.h"
#include "ir/compose.h"
#include "lowering/conv/problem.h"
#include "support/testing.h"

namespace tilewright {

class RandomGraph {
 public:
  explicit RandomGraph(uint32_t seed) : random_(seed) {}

  Builder& builder() { return builder_; }
  const std::vector<Tensor>& inputs() const { return inputs_; }
  // In [low, high].
  int64_t Between(int64_t low, int64_t high);
  bool OneIn(int64_t n) { return Between(1, n) == 1; }
  template <typename T>
  T AnyOf(std::initializer_list<T> items) {
    return items.begin()[Between(0, std::ssize(items) - 1)];
  }
  Dims Shape(int64_t rank, int64_t longest);

  // An input or a constant of small whole numbers, whose sums are exact.
  Value Leaf(const TensorType& type, int64_t low = -3, int64_t high = 3);
  Value Input(Tensor value);
  // One random view of `x`. A concat brings in other leaves.
  Value View(Value x);

  // Has each conv and matmul take a random plan, however slow.
  void PinRandomPlans() { pins_plans_ = true; }
  // Has the ops on the larger tensors run in slices, however small those are.
  void RunInSlices() { slices_ = true; }

  // Lowers the graph, with no pass, and runs it in both of the simulator's
  // modes. Each output must be within `tolerance` of the host's largest, and
  // the modes must give the same bits. A program that doesn't fit gives false.
  bool ExpectMatchesHost(const Values& outputs, Target target,
                         double tolerance = 0);

  // Gives a target a random network, memory, control and units.
  void DrawParts(Target& target);

 private:
  std::string RandomPlan(const Target& target, const ConvProblem& problem);
  Graph Sliced(const Graph& graph);

  bool pins_plans_ = false;
  bool slices_ = false;
  std::mt19937 random_;
  Builder builder_;
  std::vector<Tensor> inputs_;
};

// The tiny preset at another size.
Target TestTarget(int64_t tiles, int64_t tile_bytes = 1 << 24);

}  // namespace tilewright
