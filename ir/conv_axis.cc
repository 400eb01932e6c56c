#include "ir/conv_axis.h"

#include "support/arithmetic.h"

namespace tilewright {
namespace {

// Keeps sizes times dilations far from overflow.
constexpr int64_t kMaxField = int64_t{1} << 24;

template <typename Axis>
absl::Status CheckFields(std::string_view owner, const Axis& axis) {
  absl::Status status;
  // A field's default, 0 or 1, is also its least value.
  ForEachField(
      axis,
      [&](std::string_view name, int64_t value, int64_t least) {
        if (value < least || value > kMaxField) {
          status = Invalid("the ", owner, "'s ", name, " is ", value,
                           ", but must be from ", least, " to ", kMaxField);
        }
      },
      Axis());
  return status;
}

}  // namespace

int64_t ConvOperandAxis::TransformedSize(int64_t size) const {
  const int64_t kept = TruncatedSize(size);
  return (kept == 0 ? 0 : (kept - 1) * dilation + 1) + pad_low + pad_high;
}

absl::StatusOr<int64_t> ConvAxis::OutputSize(int64_t input_size,
                                             int64_t kernel_size) const {
  ABSL_RETURN_IF_ERROR(CheckFields("input", input));
  ABSL_RETURN_IF_ERROR(CheckFields("kernel", kernel));
  ABSL_RETURN_IF_ERROR(CheckFields("output", output));
  if (input.TruncatedSize(input_size) < 0) {
    return Invalid("truncation removes more than the input's size of ",
                   input_size);
  }
  if (kernel.TruncatedSize(kernel_size) < 1) {
    return Invalid("nothing is left of the kernel's size of ", kernel_size);
  }
  const int64_t field = input.TransformedSize(input_size);
  const int64_t window = kernel.TransformedSize(kernel_size);
  if (window > field) {
    return Invalid("the kernel spans ", window,
                   " elements, but the padded input has only ", field);
  }
  const int64_t kept =
      field - window + 1 - output.truncate_low - output.truncate_high;
  if (kept < 0) {
    return Invalid("truncation removes more than the output's size of ",
                   field - window + 1);
  }
  return CeilDiv(kept, output.stride) + output.pad_low + output.pad_high;
}

}  // namespace tilewright
