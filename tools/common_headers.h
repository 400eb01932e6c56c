// Libraries' headers that most sources reach. They take longer to read than a
// typical source, so the build and the linter read them once. A source still
// includes what it uses.

// Abseil includes <chrono>, whose part for printing brings in <format>. GCC
// would instantiate that anew for each source, and none of them uses it.
#define _GLIBCXX_CHRONO_IO_H 1  // NOLINT(bugprone-reserved-identifier)

#include <algorithm>
#include <array>
#include <cmath>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <random>
#include <ranges>
#include <set>
#include <string>
#include <thread>
#include <variant>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/container/inlined_vector.h"
#include "absl/log/check.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
