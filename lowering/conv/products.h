// The convs and matmuls of a graph and its bodies, and how each depends on the
// layouts of the others.

#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "ir/graph.h"
#include "lowering/conv/geometry.h"
#include "lowering/conv/routes.h"

namespace tilewright {

// Says that a tensor of a product lies as an earlier product decided: it is
// that one's result, or an input or constant that is laid out for it.
struct Link {
  int product = 0;
  Port port = kOutput;  // Of that product.
  Route route;          // It ends at the tensor as the problem has it.
};

struct ProductOp {
  const Graph* graph;
  const Op* op;
  // The node's name. A node's later products, such as its gradients, add "#2"
  // and so on.
  std::string name;
  ConvGeometry geometry;
  // For the output, the link is to a tensor that it is combined with.
  std::array<std::optional<Link>, 3> links;
  // For an operand that is resident, the route from its root.
  std::array<Route, 2> routes;
  std::vector<int> dependents;  // The products that have links to this one.
  // The first of a run of equal products that all read one operand, if any.
  std::optional<int> leader;
};

const Expr& EpilogueOf(const Op& op);
// The vertices never see the output's padding, so they can't finish it.
bool FusesEpilogue(const ProductOp& product);

// In the order of the ops. It validates each, and leaves out none.
absl::StatusOr<std::vector<ProductOp>> FindProducts(
    const Graph& graph, const Target& target, const ConvOptions& options,
    std::vector<std::string>& warnings);

}  // namespace tilewright
