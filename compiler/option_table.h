// The table of options, from which the command makes its flags and the Python
// package its keyword arguments. Both hand values over as text. The target is
// not in it, since Python passes that as an object.

#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/types/span.h"
#include "compiler/options.h"

namespace tilewright {

struct OptionRow {
  // What the value is. The last four are given one entry at a time.
  enum class Kind : uint8_t {
    kSwitch,  // "1" or "0".
    kChoice,  // One of `choices`.
    // The same, or one for each glob. The key "" or "*" stands for all names.
    kChoiceByGlob,
    kCount,  // A whole number from `least`.
    kBytes,  // The same, but the command also takes "2GiB".
    kFolder,
    kNames,        // A list of names.
    kSizeByName,   // As in the key "batch" with the value "4".
    kShapeByName,  // As in "x" with "1,3,224,224".
    kTextByName,
  };
  // The commands that have its flag: all, all that take a model, or those that
  // add it by name.
  enum class Scope : uint8_t { kAll, kModel, kNamed };

  // Python's name. The flag has dashes, and is singular where it is repeated:
  // "dump_ir" is --dump-ir, and "dims" is --dim.
  std::string name;
  Scope scope;
  std::string help;
  Kind kind;
  // Checks a value and stores it. An error names the option.
  std::function<absl::Status(Options&, std::string_view key,
                             std::string_view value)>
      set;
  std::vector<std::string> choices;
  uint64_t least = 0;
};

absl::Span<const OptionRow> OptionTable();
const OptionRow& OptionNamed(std::string_view name);

}  // namespace tilewright
