// What the parts of the Python extension share: errors and tensors.

#pragma once

#include <map>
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

// Calls `work` without the interpreter's lock, and checks its status.
template <typename Work>
auto Call(Work work) {
  auto result = [&] {
    const nb::gil_scoped_release unlocked;
    return work();
  }();
  if constexpr (std::is_same_v<decltype(result), absl::Status>) {
    Check(result);
  } else {
    Check(result.status());
    return *std::move(result);
  }
}

void BindPlanning(nb::module_& module);
void BindReports(nb::module_& module);
void BindTraining(nb::module_& module);

}  // namespace tilewright
