// A vertex of one's own: x / (epsilon + the sum of |x|), along each row.

#include "soft_norm.h"

#include <cmath>
#include <cstdint>

#include "backend/target.h"
#include "importer/custom_op.h"
#include "ir/custom_vertex.h"

namespace {

namespace tw = tilewright;

void Kernel(const tw::VertexRow& row) {
  auto sum = static_cast<float>(row.parameters[0]);
  for (const float x : row.inputs[0]) sum += std::fabs(x);
  for (size_t i = 0; i < row.output.size(); ++i)
    row.output[i] = row.inputs[0][i] / sum;
}

// Say that a tile has a unit which reads each row twice, and divides once.
int64_t Cycles(const tw::Target& target, const tw::VertexWork& work) {
  constexpr int64_t kDivision = 12;
  return 2 * work.inputs[0].bytes() / target.load_bytes_per_cycle() +
         kDivision * work.rows();
}

tw::Values Gradient(const tw::VertexSite& site) {
  const tw::Value x = site.inputs[0];
  auto total = [&](tw::Value y) {
    return tw::Reduce(tw::Fn::kAdd, y, {x.rank() - 1});
  };
  const tw::Value sign =
      tw::Cast(tw::Less(0, x), x.dtype()) - tw::Cast(tw::Less(x, 0), x.dtype());
  return {(site.gradient - sign * total(site.gradient * site.output)) /
          (total(tw::Abs(x)) + site.parameters[0])};
}

tw::Values Form(const tw::CustomNode& node) {
  return {tw::ApplyVertex("soft_norm", {node.input(0)},
                          {node.Float("epsilon", 1)})};
}

}  // namespace

absl::Status RegisterSoftNorm() {
  ABSL_RETURN_IF_ERROR(
      tw::RegisterVertex("soft_norm", {Kernel, Cycles, Gradient}));
  return tw::RegisterOp("com.example", "SoftNorm", Form);
}
