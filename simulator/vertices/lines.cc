// The vertices that work along each line of one axis.

#include <algorithm>
#include <numeric>
#include <utility>

#include "ir/vertex_registry.h"
#include "simulator/vertices/lanes.h"
#include "simulator/vertices/vertices.h"

namespace tilewright {
namespace {

// Dense strides in which each line along `axis` is contiguous.
Dims LineStrides(Dims sizes, int64_t axis) {
  const int64_t length = std::exchange(sizes[axis], 1);
  Dims strides = RowMajorStrides(sizes);
  for (int64_t& stride : strides) stride *= length;
  strides[axis] = 1;
  return strides;
}

}  // namespace

void Run(const vertex::Scan& scan, const VertexCall& call) {
  const Operand& input = call.inputs[0];
  const Dims strides = LineStrides(input.sizes(), scan.axis);
  const int64_t length = input.sizes()[scan.axis];
  WithLane(input.dtype(), [&]<typename T>(T) {
    const T* x = LanesOf<T>(input, DenseForm(input, strides), call.scratch);
    T* y = call.scratch.Array<T>(input.elements());
    WithCombiner<T>(scan.fn, [&](auto combine) {
      for (int64_t line = 0; line < input.elements(); line += length) {
        std::partial_sum(x + line, x + line + length, y + line, combine);
      }
    });
    StoreLanes(y, strides, call.outputs[0], call.scratch);
  });
}

void Run(const vertex::Sort& sort, const VertexCall& call) {
  const Operand& input = call.inputs[0];
  const Dims strides = LineStrides(input.sizes(), sort.axis);
  const int64_t length = input.sizes()[sort.axis];
  const int64_t count = input.elements();
  const auto* positions = LanesOf<int64_t>(
      call.inputs[1], DenseForm(call.inputs[1], strides), call.scratch);
  auto* order = call.scratch.Array<int64_t>(count);
  std::iota(order, order + count, 0);
  WithLane(input.dtype(), [&]<typename T>(T) {
    const T* x = LanesOf<T>(input, DenseForm(input, strides), call.scratch);
    // NaN is the greatest.
    auto less = [](T a, T b) {
      return a < b || (std::isnan(b) && !std::isnan(a));
    };
    auto before = [&](int64_t a, int64_t b) {
      if (less(x[a], x[b])) return !sort.descending;
      return less(x[b], x[a]) ? sort.descending : positions[a] < positions[b];
    };
    for (int64_t line = 0; line < count; line += length) {
      std::sort(order + line, order + line + length, before);
    }
    T* values = call.scratch.Array<T>(count);
    std::transform(order, order + count, values,
                   [&](int64_t i) { return x[i]; });
    StoreLanes(values, strides, call.outputs[0], call.scratch);
  });
  std::transform(order, order + count, order,
                 [&](int64_t i) { return positions[i]; });
  StoreLanes(order, strides, call.outputs[1], call.scratch);
}

absl::Status Run(const vertex::Custom& custom, const VertexCall& call) {
  ABSL_ASSIGN_OR_RETURN(const CustomVertex* vertex, FindVertex(custom.name));
  const std::vector<double> parameters = NumbersOf(custom.parameters);
  std::vector<absl::Span<const float>> rows;
  for (const Operand& input : call.inputs) {
    const DenseForm form(input, RowMajorStrides(input.sizes()));
    rows.emplace_back(LanesOf<float>(input, form, call.scratch),
                      input.sizes()[1]);
  }
  const Operand& output = call.outputs[0];
  const int64_t width = output.sizes()[1];
  auto* y = call.scratch.Array<float>(output.elements());
  std::fill_n(y, output.elements(), 0);
  for (int64_t first = 0; first < output.elements(); first += width) {
    vertex->kernel({rows, absl::MakeSpan(y + first, width), parameters});
    for (absl::Span<const float>& row : rows) row = {row.end(), row.size()};
  }
  StoreLanes(y, RowMajorStrides(output.sizes()), output, call.scratch);
  return absl::OkStatus();
}

}  // namespace tilewright
