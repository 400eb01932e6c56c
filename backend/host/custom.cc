// Runs the kernel of a user's vertex on every row.

#include <algorithm>

#include "backend/host/kernels.h"
#include "ir/vertex_registry.h"

namespace tilewright::host {

absl::StatusOr<Tensors> Compute(const op::Custom& op, Operands in,
                                const Dims& shape) {
  ABSL_ASSIGN_OR_RETURN(const CustomVertex* vertex, FindVertex(op.vertex));
  const std::vector<double> parameters = NumbersOf(op.parameters);
  Tensor result({in[0].dtype(), shape});
  for (int64_t row = 0; row < result.elements() / op.width; ++row) {
    Poll();
    std::vector<std::vector<float>> rows;
    for (const Tensor& x : in) {
      const int64_t width = x.shape().back();
      std::vector<float>& own = rows.emplace_back(width);
      for (int64_t i = 0; i < width; ++i)
        own[i] = static_cast<float>(x.Get(row * width + i).ToDouble());
    }
    const std::vector<absl::Span<const float>> inputs(rows.begin(), rows.end());
    std::vector<float> output(op.width);
    vertex->kernel({inputs, absl::MakeSpan(output), parameters});
    for (int64_t i = 0; i < op.width; ++i)
      result.Set(row * op.width + i,
                 Scalar::FromDouble(result.dtype(), output[i]));
  }
  return Tensors{result};
}

}  // namespace tilewright::host
