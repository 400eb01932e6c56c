// The vertices that make or follow indices.

#include <algorithm>
#include <functional>
#include <numeric>

#include "absl/functional/function_ref.h"
#include "simulator/chip/strided_copy.h"
#include "simulator/vertices/lanes.h"
#include "simulator/vertices/vertices.h"

namespace tilewright {
namespace {

// For each index whose row is in `table`, calls visit(its place among the
// indices, the row's first element).
absl::Status ForEachOwnRow(const Operand& table, int64_t rows,
                           const Operand& indices, const DenseForm& form,
                           Scratch& scratch,
                           absl::FunctionRef<void(int64_t, std::byte*)> visit) {
  const auto* index = LanesOf<int64_t>(indices, form, scratch);
  const Dims& strides = table.geometry->strides;
  for (int64_t i = 0; i < indices.elements(); ++i) {
    if (index[i] < -rows || index[i] >= rows) {
      return Invalid("index ", index[i],
                     " is out of range for an axis of size ", rows);
    }
    const int64_t row =
        (index[i] < 0 ? index[i] + rows : index[i]) - table.first;
    if (row < 0 || row >= table.sizes()[1]) continue;
    const int64_t offset =
        i / indices.sizes()[1] * strides[0] + row * strides[1];
    visit(i, table.data + offset * BytesOf(table.dtype()));
  }
  return absl::OkStatus();
}

// The row-major forms of the indices, and of the rows that they move.
struct Forms {
  Forms(const Operand& indices, const Operand& rows)
      : indices(indices, RowMajorStrides(indices.sizes())),
        rows(rows, RowMajorStrides(rows.sizes())) {}

  DenseForm indices;
  DenseForm rows;
};

absl::Status Gather(const vertex::Gather& gather, const Forms& forms,
                    const VertexCall& call) {
  const Operand& table = call.inputs[0];
  const Operand& output = call.outputs[0];
  const int64_t width = BytesOf(table.dtype());
  const Loop row{table.sizes()[2], table.geometry->strides[2], 1};
  std::byte* rows = call.scratch.Bytes(output.elements() * width);
  std::fill_n(rows, output.elements() * width, std::byte{0});
  ABSL_RETURN_IF_ERROR(ForEachOwnRow(
      table, gather.rows, call.inputs[1], forms.indices, call.scratch,
      [&](int64_t i, std::byte* from) {
        StridedCopy({row}, width, from, rows + i * row.count * width);
      }));
  forms.rows.Write(rows, output);
  return absl::OkStatus();
}

absl::Status Scatter(const vertex::Scatter& scatter, const Forms& forms,
                     const VertexCall& call) {
  const Operand& table = call.outputs[0];
  const Operand& updates = call.inputs[1];
  const DType dtype = table.dtype();
  const int64_t width = BytesOf(dtype);
  const int64_t length = table.sizes()[2];
  const int64_t stride = table.geometry->strides[2];
  const std::byte* rows = forms.rows.Read(updates, call.scratch);
  std::byte* combined = call.scratch.Bytes(length * width);
  std::byte* lanes = call.scratch.Bytes(2 * length * LaneBytes(dtype));
  return ForEachOwnRow(
      table, scatter.rows, call.inputs[0], forms.indices, call.scratch,
      [&](int64_t i, std::byte* to) {
        const std::byte* update = rows + i * length * width;
        if (scatter.fn) {
          StridedCopy({{length, stride, 1}}, width, to, combined);
          WithLane(dtype, [&]<typename T>(T) {
            T* old = reinterpret_cast<T*>(lanes);
            Load(dtype, combined, length, old);
            Load(dtype, update, length, old + length);
            WithCombiner<T>(*scatter.fn, [&](auto combine) {
              std::transform(old, old + length, old + length, old, combine);
            });
            Store(dtype, old, length, combined);
          });
          update = combined;
        }
        StridedCopy({{length, 1, stride}}, width, update, to);
      });
}

}  // namespace

void Run(const vertex::Iota& /*iota*/, const VertexCall& call) {
  const Operand& output = call.outputs[0];
  auto* positions = call.scratch.Array<int64_t>(output.elements());
  std::iota(positions, positions + output.elements(), output.first);
  StoreLanes(positions, {1}, output, call.scratch);
}

BoundVertex Bind(const vertex::Gather& gather, const VertexCall& like) {
  return std::bind_front(Gather, gather,
                         Forms(like.inputs[1], like.outputs[0]));
}

BoundVertex Bind(const vertex::Scatter& scatter, const VertexCall& like) {
  return std::bind_front(Scatter, scatter,
                         Forms(like.inputs[0], like.inputs[1]));
}

}  // namespace tilewright
