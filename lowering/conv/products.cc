#include "lowering/conv/products.h"

#include <utility>

#include "absl/container/flat_hash_map.h"
#include "lowering/layout/creators.h"
#include "lowering/layout/propagation.h"

namespace tilewright {
namespace {

// Beyond this, sums of cycles could overflow.
constexpr double kMaxMacs = 0x1p54;

// Counting more would only make equal layers search apart.
constexpr int64_t kMaxReaders = 2;

absl::Status CheckSize(const ConvGeometry& geometry, Dims shape) {
  for (const View& view : geometry.input) {
    ABSL_ASSIGN_OR_RETURN(
        shape,
        std::visit([&](const auto& op) { return ViewShape(op, shape); }, view));
    ABSL_RETURN_IF_ERROR(
        InContext(CheckShape(shape, kMaxLoweredRank), "the padded input"));
  }
  double macs = 1;
  for (const int64_t size : geometry.problem.sizes)
    macs *= static_cast<double>(size);
  return macs <= kMaxMacs ? absl::OkStatus()
                          : Invalid("it has more than 2^54 products to sum");
}

void DescribePacking(const Graph& graph, const Op& op, ConvProblem& problem) {
  const Unpackings& unpack = problem.unpack = UnpackingsOf(op);
  for (const Port port : kOperands) {
    for (const ValueId id : unpack.GroupedIn<ValueId>(op.operands, port)) {
      problem.group_bytes[port] +=
          static_cast<double>(graph.type(id).packed_bytes()) /
          static_cast<double>(graph.type(op.operands[port]).elements());
    }
  }
}

Route Extended(Route route, const std::vector<View>& views) {
  route.views.insert(route.views.end(), views.begin(), views.end());
  return route;
}

// The order of a row-major tensor's axes, after some views of it.
Permutation OrderAfter(const Dims& shape, absl::Span<const View> views) {
  return Follow({Layout::Whole(shape), true}, views).layout.order;
}

bool IsFed(const Graph& graph, ValueId value) {
  return absl::c_linear_search(
      absl::MakeSpan(graph.inputs()).subspan(graph.state_count()), value);
}

// Whether a value is an output of the model, perhaps reshaped.
bool IsReturned(const Graph& graph, ValueId value) {
  return (graph.is_output(value) && graph.state_count() == 0) ||
         std::ranges::any_of(graph.users(value), [&](OpId user) {
           const Op& op = graph.op(user);
           return op.Is<op::Reshape>() && IsReturned(graph, op.results[0]);
         });
}

class Finder {
 public:
  Finder(const Graph* main, const Target& target, const ConvOptions& options,
         const ByGlob<ConvOptions>& layers, std::vector<std::string>& warnings)
      : main_(main),
        target_(target),
        options_(options),
        layers_(layers),
        warnings_(warnings) {}

  absl::Status Search(const Graph& graph) {
    Deciders deciders;
    for (const Op& op : graph.ops()) {
      for (const GraphRef& body : BodiesOf(op.attrs))
        ABSL_RETURN_IF_ERROR(Search(*body));
      if (IsProduct(op))
        ABSL_RETURN_IF_ERROR(
            InContext(Add(graph, op, deciders), op.origin.ToString()));
    }
    return absl::OkStatus();
  }

  std::vector<ProductOp> Take() { return std::move(products_); }

 private:
  // For each tensor whose layout a product decides, that product and its port.
  using Deciders = absl::flat_hash_map<ValueId, std::pair<int, Port>>;

  absl::Status Add(const Graph& graph, const Op& op, Deciders& deciders) {
    const int index = static_cast<int>(products_.size());
    const int count = ++counts_[op.origin.node];
    ProductOp& product = products_.emplace_back(
        &graph, &op,
        count > 1 ? absl::StrCat(op.origin.node, "#", count) : op.origin.node,
        GeometryOf(graph, op));
    ConvGeometry& geometry = product.geometry;
    ConvProblem& problem = geometry.problem;
    const TensorType& input = graph.type(op.operands[0]);
    const DType type = FactorTypeOf(graph, op);
    ABSL_ASSIGN_OR_RETURN(
        problem.types,
        ResolveConvTypes(type, ProductType(type),
                         ConvOptionsOf(op.origin.node, options_, layers_),
                         target_, warnings_, UnpackingsOf(op)));
    DescribePacking(graph, op, problem);
    ABSL_RETURN_IF_ERROR(CheckSize(geometry, input.shape));
    if (geometry.all_zero) return absl::OkStatus();

    auto link = [&](Port port, Route route) {
      const auto decider = deciders.find(route.root);
      if (decider == deciders.end() || decider->second.first == index ||
          product.links[port]) {
        return;
      }
      const auto [earlier, its_port] = decider->second;
      product.links[port] = {earlier, its_port, std::move(route)};
      int64_t& readers = products_[earlier].geometry.problem.readers[its_port];
      if (its_port != kOutput) readers = std::min(readers + 1, kMaxReaders);
      std::vector<int>& dependents = products_[earlier].dependents;
      if (dependents.empty() || dependents.back() != index)
        dependents.push_back(index);
    };
    for (const Port port : {kWeights, kInput}) {
      Route route =
          Extended(RouteTo(graph, op.operands[port]),
                   port == kInput ? geometry.input : geometry.weights);
      problem.remote[port] = route.is_remote;
      problem.resident[port] =
          route.is_resident &&
          deciders.try_emplace(route.root, index, port).second;
      if (problem.resident[port]) {
        if (&graph == main_ && IsFed(graph, route.root))
          problem.host_orders[port] =
              OrderAfter(graph.type(route.root).shape, route.views);
        product.routes[port] = std::move(route);
      } else {
        link(port, std::move(route));
      }
    }
    deciders[op.results[0]] = {index, kOutput};
    if (!graph.users(op.results[0]).empty()) problem.readers[kOutput] = 1;
    if (&graph == main_ && !geometry.pads_output() &&
        IsReturned(graph, op.results[0]))
      problem.host_orders[kOutput] =
          OrderAfter(graph.type(op.results[0]).shape, geometry.to_output);
    if (FusesEpilogue(product)) {
      problem.epilogue = EpilogueOf(op);
      for (const ValueId extra : EpilogueOperandsOf(op)) {
        const bool repeats = IsRepeated(graph, extra);
        (repeats ? problem.bias_bytes : problem.extra_bytes) +=
            BytesOf(graph.type(extra).dtype);
        if (!repeats)
          link(kOutput, Extended(RouteTo(graph, extra), geometry.to_output));
      }
    }
    if (!geometry.pads_output()) {
      for (Route& route : RoutesFromPeers(graph, op.results[0]))
        link(kOutput, Extended(std::move(route), geometry.to_output));
    }
    if (index > 0) JoinSiblings(index);
    return absl::OkStatus();
  }

  void JoinSiblings(int index) {
    ProductOp& product = products_[index];
    const int first = products_[index - 1].leader.value_or(index - 1);
    ProductOp& leader = products_[first];
    const ConvGeometry& a = leader.geometry;
    const ConvGeometry& b = product.geometry;
    // Their splits don't depend on the rest of the problem.
    if (leader.graph != product.graph || a.all_zero ||
        std::tie(a.problem.types, a.problem.sizes, a.problem.strides,
                 a.problem.dilations, a.problem.unpack, a.input,
                 a.weights) != std::tie(b.problem.types, b.problem.sizes,
                                        b.problem.strides, b.problem.dilations,
                                        b.problem.unpack, b.input, b.weights)) {
      return;
    }
    for (const Port port : kOperands) {
      if (leader.op->operands[port] != product.op->operands[port] ||
          a.problem.sharers[1 - port] > 1) {
        continue;
      }
      product.leader = leader.leader = first;
      ++leader.geometry.problem.sharers[port];
      return;
    }
  }

  const Graph* main_;  // Whose ports are the host's, if any.
  const Target& target_;
  const ConvOptions& options_;
  const ByGlob<ConvOptions>& layers_;
  std::vector<std::string>& warnings_;
  std::vector<ProductOp> products_;
  absl::flat_hash_map<std::string, int> counts_;
};

}  // namespace

bool FusesEpilogue(const ProductOp& product) {
  return !EpilogueOf(*product.op).empty() && !product.geometry.pads_output();
}

absl::StatusOr<std::vector<ProductOp>> FindProducts(
    const Graph& graph, const Target& target, const ConvOptions& options,
    const ByGlob<ConvOptions>& layers, std::vector<std::string>& warnings,
    bool uses_host) {
  Finder finder(uses_host ? &graph : nullptr, target, options, layers,
                warnings);
  ABSL_RETURN_IF_ERROR(finder.Search(graph));
  return finder.Take();
}

}  // namespace tilewright
