// The interface for writing an ONNX op's importer: Node gives it the inputs and
// attributes, and OpEntry is its row in the op table.
//
// Errors are recorded in the builder, and an accessor that fails returns a
// harmless placeholder. So an importer needs to check ok() only before it
// trusts a shape or a number.

#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "importer/frame.h"
#include "importer/item.h"
#include "importer/source.h"
#include "ir/compose.h"  // IWYU pragma: export

namespace tilewright::importer {

class Node {
 public:
  // `reads` has an item for each of the source's Reads().
  Node(const SourceNode& source, Frame& frame, const Items& reads);

  const SourceNode& source() const { return source_; }
  Frame& frame() const { return frame_; }
  Builder& builder() const { return frame_.builder(); }
  int version() const { return source_.version; }

  bool has_input(int index) const;
  Value input(int index) const;
  // For the few ops that take a sequence or an optional.
  Item item(int index) const;
  int input_count() const { return static_cast<int>(inputs_.size()); }
  // An input of one element, with rank zero.
  Value ScalarInput(int index) const;
  // The inputs from `first` on.
  Values inputs(int first = 0) const;
  // The values of source().captures, such as the outer tensors that subgraphs
  // read.
  const Items& captured() const { return captured_; }

  int output_count() const { return static_cast<int>(source_.outputs.size()); }
  bool wants(int output) const;

  // Evaluates at compile time a value that a shape depends on. If that needs
  // the value of a graph input, the graph is specialised on it.
  Tensor Known(Value value) const;
  // The same for an input. An absent list is empty.
  Dims KnownInts(int index) const;
  std::vector<double> KnownFloats(int index) const;
  int64_t KnownInt(int index) const;
  // Evaluates a value if it depends only on constants, to pick a cheaper form.
  std::optional<Tensor> IfConstant(Value value) const;

  // Attributes, with the schema's defaults. An absent list is empty, and an
  // absent flag is false.
  bool has(std::string_view name) const;
  int64_t Int(std::string_view name);
  int64_t Int(std::string_view name, int64_t absent);
  bool Flag(std::string_view name) { return Int(name, 0) != 0; }
  double Float(std::string_view name);
  double Float(std::string_view name, double absent);
  std::string String(std::string_view name);
  // A string that is one of `choices`. If absent, it is the first.
  std::string Choice(std::string_view name,
                     std::initializer_list<std::string_view> choices);
  DType Type(std::string_view name, DType absent);
  Dims Ints(std::string_view name);
  std::vector<double> Floats(std::string_view name);
  Names Strings(std::string_view name);
  Parameter TensorAttribute(std::string_view name);
  const SourceGraph& Subgraph(std::string_view name);
  // For a list that was an attribute and became an input.
  Dims IntsOrInput(std::string_view name, int index);
  // Accept attributes and inputs that make no difference to the result.
  void Ignore(std::initializer_list<std::string_view> names);
  void IgnoreInput(int index) const;
  // Fails on an attribute that nothing has read, since it may matter. For an op
  // that has no schema, the same goes for an input.
  void RefuseUnread() const;

  bool ok() const { return builder().ok(); }
  // Fails unless `condition` holds, and gives ok().
  template <typename... Parts>
  bool Check(bool condition, const Parts&... message) const {
    if (!condition) builder().Fail(Invalid(message...));
    return ok();
  }
  // Fails unless the rank of `x`, which `what` names, is from least to most.
  bool CheckRank(Value x, std::string_view what, int least,
                 int most = kMaxRank) const;
  // Fails for what is valid ONNX, but not supported.
  Value Refuse(std::string_view reason) const;

 private:
  template <typename T>
  T Read(std::string_view name, bool required);

  const SourceNode& source_;
  Frame& frame_;
  std::vector<std::optional<Item>> inputs_;
  Items captured_;
  Names unread_;
  mutable std::vector<bool> inputs_read_;
};

// An op that is imported from the function body that its schema gives.
struct FunctionBody {
  // Whether 16-bit floats go through it as f32, as those of a loss must.
  bool widens = false;
};

// Marks ops that read only their inputs' shapes, and ops whose output sizes
// depend on the data.
enum class OpKind : uint8_t {
  kPlain,
  kReadsOnlyShapes,
  kSizeDependsOnData,
};

// A row of the table of ops.
struct OpEntry {
  // With its domain, unless that is the default one.
  std::string_view name;
  // After a failure, what an importer gives is ignored.
  std::variant<FunctionBody, Value (*)(Node&), Values (*)(Node&),
               Items (*)(Node&)>
      import;
  // For the page of supported ops.
  std::string_view note;
  OpKind kind = OpKind::kPlain;
  bool draws = false;  // Whether it draws random numbers.
};

}  // namespace tilewright::importer
