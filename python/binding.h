// What the parts of the Python extension share: errors and tensors.

#pragma once

#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "nanobind/nanobind.h"  // IWYU pragma: export
#include "nanobind/ndarray.h"
#include "nanobind/stl/filesystem.h"  // IWYU pragma: export
#include "nanobind/stl/map.h"         // IWYU pragma: export
#include "nanobind/stl/optional.h"    // IWYU pragma: export
#include "nanobind/stl/string.h"      // IWYU pragma: export
#include "nanobind/stl/tuple.h"       // IWYU pragma: export
#include "nanobind/stl/vector.h"      // IWYU pragma: export
#include "runtime/feeds.h"
#include "support/interrupt.h"

namespace tilewright {

namespace nb = nanobind;

// An element type's name, a shape, and row-major bytes.
using Feed = std::tuple<
    std::string, std::vector<int64_t>,
    nb::ndarray<const uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>>;
using Feeds = std::map<std::string, Feed>;

TensorMap ToTensors(const Feeds& feeds);
nb::dict FromTensors(const TensorMap& tensors);

// Raises an error as the package's own exception.
void Check(const absl::Status& status);

// While one lasts, Ctrl-C also stops this thread's work, if Python would raise
// KeyboardInterrupt for it here.
class CtrlC {
 public:
  CtrlC();
  CtrlC(const CtrlC&) = delete;
  CtrlC& operator=(const CtrlC&) = delete;
  ~CtrlC();

  void RaiseIfPressed() const;

 private:
  std::optional<InterruptScope> scope_;
};

// Calls `work` without the interpreter's lock, and checks its status.
template <typename Work>
auto Call(Work work) {
  const CtrlC ctrl_c;
  auto result = [&] {
    const nb::gil_scoped_release unlocked;
    return work();
  }();
  ctrl_c.RaiseIfPressed();
  if constexpr (std::is_same_v<decltype(result), absl::Status>) {
    Check(result);
  } else {
    Check(result.status());
    return *std::move(result);
  }
}

void BindLanguage(nb::module_& module);
void BindNetwork(nb::module_& module);
void BindPlanning(nb::module_& module);
void BindReports(nb::module_& module);
void BindTraining(nb::module_& module);

}  // namespace tilewright
