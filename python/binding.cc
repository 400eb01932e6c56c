#include "python/binding.h"

#include "report/json.h"
#include "runtime/misfit.h"

namespace tilewright {

void Check(const absl::Status& status) {
  if (status.ok()) return;
  const std::optional<Profile> misfit = MisfitOf(status);
  const nb::bytes message(status.message().data(), status.message().size());
  nb::module_::import_("tilewright._errors")
      .attr("fail")(message, misfit ? ToJson(*misfit) : "");
}

TensorMap ToTensors(const Feeds& feeds) {
  TensorMap tensors;
  for (const auto& [name, feed] : feeds) {
    const auto& [dtype, shape, bytes] = feed;
    const TensorType type{ParseDType(dtype).value_or(DType::kU8),
                          {shape.begin(), shape.end()}};
    Check(InContext(CheckHostTensor(type), name));
    tensors[name] = Tensor::FromBytes(
        type, {reinterpret_cast<const char*>(bytes.data()), bytes.size()});
  }
  return tensors;
}

nb::dict FromTensors(const TensorMap& tensors) {
  nb::dict arrays;
  for (const auto& [name, tensor] : tensors) {
    arrays[nb::cast(name)] = nb::make_tuple(
        absl::StrCat(tensor.dtype()),
        std::vector(tensor.shape().begin(), tensor.shape().end()),
        nb::bytearray(tensor.data(), tensor.bytes().size()));
  }
  return arrays;
}

}  // namespace tilewright
