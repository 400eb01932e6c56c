#include "python/binding.h"

#include <csignal>

#include "report/json.h"
#include "runtime/misfit.h"

namespace tilewright {
namespace {

// Only the main thread uses these, and its signal handler.
InterruptFlag pressed = false;
struct sigaction pythons_own;

void OnCtrlC(int number) {
  pythons_own.sa_handler(number);
  pressed = true;
}

}  // namespace

CtrlC::CtrlC() {
  if (InterruptScope::Current() != nullptr ||
      !nb::cast<bool>(
          nb::module_::import_("tilewright._errors").attr("ctrl_c_raises")()))
    return;
  sigaction(SIGINT, nullptr, &pythons_own);
  // Another library may have set a handler that Python doesn't know of.
  if ((pythons_own.sa_flags & SA_SIGINFO) != 0 ||
      pythons_own.sa_handler == SIG_DFL || pythons_own.sa_handler == SIG_IGN)
    return;
  struct sigaction ours = pythons_own;
  ours.sa_handler = OnCtrlC;
  pressed = false;
  sigaction(SIGINT, &ours, nullptr);
  scope_.emplace(&pressed);
}

CtrlC::~CtrlC() {
  if (scope_) sigaction(SIGINT, &pythons_own, nullptr);
}

void CtrlC::RaiseIfPressed() const {
  if (scope_ && pressed && PyErr_CheckSignals() != 0) throw nb::python_error();
}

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
