// Builds a loop from a callback for one iteration: as an op::Loop where
// possible, and otherwise unrolled.

#pragma once

#include <cstdint>
#include <optional>
#include <set>

#include "absl/functional/function_ref.h"
#include "importer/node.h"

namespace tilewright::importer {

struct LoopSpec {
  std::optional<int64_t> trips;  // The most iterations.
  std::optional<Value> go;       // A bool scalar. Without it, true.
  Items carried;
  Values fixed;
  // Whether steps return values to stack, which puts the trip count in a shape.
  bool stacks = false;
  // The positions of the carried sequences that a step only appends to.
  std::set<size_t> appended;
};

// What a step sees. All its values are of `frame`.
struct StepInputs {
  Frame* frame;
  Value iteration;
  Items carried;
  Values fixed;

  // This iteration's element of `sequence`, along its first axis.
  Value Element(Value sequence) const;
};

struct StepOutputs {
  std::optional<Value> go;
  Items carried;
  Values stacked;
};

using Step = absl::FunctionRef<StepOutputs(const StepInputs&)>;

// Whether a body's error would stay if the iteration were known. Importing such
// a body again would only double the work at each level of nesting.
bool FailsAlways(const Builder& body);
// Gives `outer` the error of `body`, with its node.
Value FailLike(const Builder& body, Builder& outer);

// Gives the last carried values, and then the stacked ones along a new first
// axis. A loop whose shapes change between iterations is unrolled. After an
// error it gives nothing.
Items Iterate(const Node& node, const LoopSpec& spec, Step step);

}  // namespace tilewright::importer
