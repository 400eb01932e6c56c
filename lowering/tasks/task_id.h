// The kinds of lowering task. An id says what to do and to what, such as
// LowerOp(op=3).

#pragma once

#include <compare>
#include <cstdint>
#include <string>
#include <string_view>
#include <variant>

#include "ir/graph.h"
#include "support/fields.h"

namespace tilewright {
namespace task {

// Gives an input or a constant its layout and its buffer.
struct CreateTensor {
  static constexpr std::string_view kName = "CreateTensor";
  ValueId value;
  TW_FIELDS(CreateTensor, value)
};

struct SetInitialValue {
  static constexpr std::string_view kName = "SetInitialValue";
  ValueId value;
  TW_FIELDS(SetInitialValue, value)
};

struct StreamFromHost {
  static constexpr std::string_view kName = "StreamFromHost";
  int64_t input = 0;
  TW_FIELDS(StreamFromHost, input)
};

struct LowerOp {
  static constexpr std::string_view kName = "LowerOp";
  OpId op;
  TW_FIELDS(LowerOp, op)
};

struct StreamToHost {
  static constexpr std::string_view kName = "StreamToHost";
  int64_t output = 0;
  TW_FIELDS(StreamToHost, output)
};

// An output that replaces the input at its position takes two tasks. The first
// copies it aside if it is a view of inputs that will be overwritten.
struct SaveCarried {
  static constexpr std::string_view kName = "SaveCarried";
  int64_t output = 0;
  TW_FIELDS(SaveCarried, output)
};

// The second overwrites the input, once nothing more will read it.
struct WriteCarried {
  static constexpr std::string_view kName = "WriteCarried";
  int64_t output = 0;
  TW_FIELDS(WriteCarried, output)
};

template <HasFields T>
auto operator<=>(const T& a, const T& b) {
  return a.Tie() <=> b.Tie();
}

}  // namespace task

// Ordered by kind, then by fields.
using TaskId =
    std::variant<task::CreateTensor, task::SetInitialValue,
                 task::StreamFromHost, task::LowerOp, task::StreamToHost,
                 task::SaveCarried, task::WriteCarried>;

// Formats an id, as in "LowerOp(op=3)".
inline std::string ToString(const TaskId& id) {
  return std::visit(
      [](const auto& task) {
        std::string fields;
        ForEachField(task, [&](std::string_view name, const auto& value) {
          absl::StrAppend(&fields, fields.empty() ? "" : ", ", name, "=",
                          value);
        });
        return absl::StrCat(task.kName, "(", fields, ")");
      },
      id);
}

}  // namespace tilewright
