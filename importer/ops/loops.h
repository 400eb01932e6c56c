// Repeats a step, as an op::Loop where it can be one.

#pragma once

#include <cstdint>
#include <optional>

#include "absl/functional/function_ref.h"
#include "importer/node.h"

namespace tilewright::importer {

struct LoopSpec {
  std::optional<int64_t> trips;  // The most iterations.
  std::optional<Value> go;       // A bool scalar. Without it, true.
  Values carried;
  Values fixed;
  // Whether steps give values to stack, which makes the count part of a shape.
  bool stacks = false;
};

// What a step sees. All its values are of `frame`.
struct StepInputs {
  Frame* frame;
  Value iteration;
  Values carried;
  Values fixed;

  // This iteration's element of `sequence`, along its first axis.
  Value Element(Value sequence) const;
};

struct StepOutputs {
  std::optional<Value> go;
  Values carried;
  Values stacked;
};

using Step = absl::FunctionRef<StepOutputs(const StepInputs&)>;

// Gives the last carried values, and then the stacked ones along a new first
// axis. A loop whose shapes change between iterations, or which stacks values
// and stops on a condition, is unrolled. After an error it gives nothing.
Values Iterate(const Node& node, const LoopSpec& spec, Step step);

}  // namespace tilewright::importer
