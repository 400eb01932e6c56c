// Helpers for tests of gradients.

#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "ir/compose.h"                    // IWYU pragma: export
#include "transforms/autodiff/autodiff.h"  // IWYU pragma: export
#include "transforms/testing.h"            // IWYU pragma: export

namespace tilewright {

using Formula = std::function<Value(const Values&)>;

// A graph of f64 inputs, whose ops come from an ONNX op of type `op_type`.
Graph GraphOf(const std::vector<Dims>& shapes, const Formula& formula,
              std::string_view op_type = "Test");

// The gradients, for each input, of the sum of all outputs. Has no dead ops.
absl::StatusOr<Graph> GradientOfSum(const Graph& graph);

// Evaluates GradientOfSum for the first input, with inputs set to `values`.
std::vector<double> GradientAt(const Graph& graph,
                               const std::vector<std::vector<double>>& values);

// Compares gradients with central differences, for a loss that weighs each
// element of each float output differently. Float inputs are f64, and lie
// between 0.1 and 0.9. Bool inputs are `flag`.
void ExpectFiniteDifferences(const Graph& graph, bool flag = true);

// Centres and scales over `axes`, in the ops that the importer uses.
Value Standardize(Value x, const Dims& axes);

}  // namespace tilewright
