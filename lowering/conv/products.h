// Finds the convs and matmuls ("products" in the code) of a graph and its
// bodies, and how each depends on the layouts of the others.

#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "ir/graph.h"
#include "ir/product.h"
#include "lowering/conv/geometry.h"
#include "lowering/conv/routes.h"

namespace tilewright {

// Says that an earlier conv or matmul decides a tensor's layout: the tensor is
// that op's result, or an input or constant that is laid out for it.
struct Link {
  int product = 0;
  Port port = kOutput;  // Which of that op's tensors it is.
  Route route;          // It ends at the tensor as the problem has it.
};

struct ProductOp {
  const Graph* graph;
  const Op* op;
  // The node's name. Its later convs and matmuls, such as its gradients, add
  // "#2" and so on.
  std::string name;
  ConvGeometry geometry;
  // For the output, the link is to a tensor that it is combined with.
  std::array<std::optional<Link>, 3> links;
  // For an operand that is resident, the route from its root.
  std::array<Route, 2> routes;
  std::vector<int> dependents;  // The convs and matmuls that link to this one.
  // The first of a run of equal ops that all read one operand, if any.
  std::optional<int> leader;
};

// Whether the epilogue can be fused into the vertices. It can't if the output
// is padded, since they never see the padding.
bool FusesEpilogue(const ProductOp& product);

// Returns every conv and matmul, validated, in the order of the ops.
// `uses_host` is as in LowerOptions.
absl::StatusOr<std::vector<ProductOp>> FindProducts(
    const Graph& graph, const Target& target, const ConvOptions& options,
    const ByGlob<ConvOptions>& layers, std::vector<std::string>& warnings,
    bool uses_host = true);

}  // namespace tilewright
