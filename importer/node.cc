#include "importer/node.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "importer/tensor_proto.h"
#include "support/text.h"

namespace tilewright::importer {
namespace {

// No list that decides a shape is longer, and a longer one would take long.
constexpr int64_t kMaxListSize = 1 << 20;

}  // namespace

// Here, since the source knows its op only by name.
bool SourceNode::Draws() const {
  return op->draws || std::ranges::any_of(Subgraphs(), [](const auto* body) {
           return std::ranges::any_of(body->nodes, &SourceNode::Draws);
         });
}

Node::Node(const SourceNode& source, Frame& frame, const Items& reads)
    : source_(source), frame_(frame), inputs_read_(source.inputs.size()) {
  auto next = reads.begin();
  for (const std::string& name : source.inputs) {
    inputs_.emplace_back();
    if (!name.empty()) inputs_.back() = *next++;
  }
  captured_.assign(next, reads.end());
  for (const auto& [name, value] : source.attributes) unread_.push_back(name);
}

bool Node::has_input(int index) const {
  return index >= 0 && index < input_count() && inputs_[index].has_value();
}

Item Node::item(int index) const {
  if (!has_input(index))
    return builder().Fail(Invalid("input ", index, " is missing"));
  inputs_read_[index] = true;
  return inputs_[index].value_or(Item());
}

Value Node::input(int index) const {
  return TensorOf(item(index), builder(), absl::StrCat("input ", index));
}

Value Node::ScalarInput(int index) const {
  const Value x = input(index);
  Check(x.elements() == 1, "input ", index, " is ", x.type(),
        ", but must be a scalar");
  return Reshape(x, {});
}

Values Node::inputs(int first) const {
  Values values;
  for (int i = first; i < input_count(); ++i) values.push_back(input(i));
  return values;
}

bool Node::wants(int output) const {
  return output < output_count() && !source_.outputs[output].empty();
}

Tensor Node::Known(Value value) const {
  absl::StatusOr<Tensor> tensor = frame_.Evaluate(value);
  if (tensor.ok()) return *std::move(tensor);
  builder().Fail(tensor.status());
  return Tensor(Scalar());
}

Dims Node::KnownInts(int index) const {
  if (!has_input(index) ||
      !Check(input(index).elements() <= kMaxListSize, "input ", index, " is ",
             input(index).type(), ", but must be a short list")) {
    return {};
  }
  const std::vector<int64_t> values = Known(input(index)).ToInts();
  return {values.begin(), values.end()};
}

std::vector<double> Node::KnownFloats(int index) const {
  if (KnownInts(index).empty()) return {};
  return Known(input(index)).ToDoubles();
}

int64_t Node::KnownInt(int index) const {
  return Known(ScalarInput(index)).Get(0).ToInt();
}

std::optional<Tensor> Node::IfConstant(Value value) const {
  if (frame_.StageOf(value) != Stage::kConstant || frame_.IsMissing(value))
    return std::nullopt;
  Tensor tensor = Known(value);
  return ok() ? std::optional(std::move(tensor)) : std::nullopt;
}

bool Node::has(std::string_view name) const {
  return source_.attributes.contains(name) || source_.defaults->contains(name);
}

template <typename T>
T Node::Read(std::string_view name, bool required) {
  std::erase(unread_, name);
  for (const Attributes* set : {&source_.attributes, source_.defaults.get()}) {
    const auto at = set->find(name);
    if (at == set->end()) continue;
    // A custom op has no schema that the reader could have checked this by.
    const T* value = std::get_if<T>(&at->second);
    Check(value != nullptr, "the attribute ", Quoted(name),
          " is of the wrong type");
    return value != nullptr ? *value : T();
  }
  Check(!required, "the attribute ", Quoted(name), " is missing");
  return T();
}

int64_t Node::Int(std::string_view name) { return Read<int64_t>(name, true); }

int64_t Node::Int(std::string_view name, int64_t absent) {
  return has(name) ? Int(name) : absent;
}

double Node::Float(std::string_view name) { return Read<double>(name, true); }

double Node::Float(std::string_view name, double absent) {
  return has(name) ? Float(name) : absent;
}

std::string Node::String(std::string_view name) {
  return Read<std::string>(name, true);
}

std::string Node::Choice(std::string_view name,
                         std::initializer_list<std::string_view> choices) {
  if (has(name)) {
    std::string value = String(name);
    if (std::ranges::find(choices, value) != choices.end()) return value;
    Check(false, name, " is ", Quoted(value), ", but must be one of ",
          QuotedList(Names(choices.begin(), choices.end())));
  }
  return std::string(*choices.begin());
}

DType Node::Type(std::string_view name, DType absent) {
  const int64_t code = Int(name, 0);
  if (code == 0) return absent;
  const absl::StatusOr<DType> type = DTypeFromOnnx(code);
  if (!type.ok()) builder().Fail(type.status());
  return type.value_or(absent);
}

Dims Node::Ints(std::string_view name) { return Read<Dims>(name, false); }

std::vector<double> Node::Floats(std::string_view name) {
  return Read<std::vector<double>>(name, false);
}

Names Node::Strings(std::string_view name) { return Read<Names>(name, false); }

Parameter Node::TensorAttribute(std::string_view name) {
  return Read<Parameter>(name, true);
}

const SourceGraph& Node::Subgraph(std::string_view name) {
  const auto graph = Read<std::shared_ptr<const SourceGraph>>(name, true);
  CHECK(graph != nullptr) << "the schema does not require " << name;
  return *graph;
}

Dims Node::IntsOrInput(std::string_view name, int index) {
  return has(name) ? Ints(name) : KnownInts(index);
}

void Node::Ignore(std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) std::erase(unread_, name);
}

void Node::IgnoreInput(int index) const {
  if (has_input(index)) inputs_read_[index] = true;
}

void Node::RefuseUnread() const {
  for (int i = 0; !source_.has_schema && i < input_count(); ++i) {
    if (!has_input(i) || inputs_read_[i]) continue;
    Refuse(absl::StrCat("input ", i, ", ", Quoted(source_.inputs[i]),
                        ", is not supported here"));
  }
  if (unread_.empty()) return;
  Refuse(absl::StrCat("the attribute ", Quoted(unread_.front()),
                      " is not supported here"));
}

bool Node::CheckRank(Value x, std::string_view what, int least,
                     int most) const {
  const std::string range = least == most      ? ""
                            : most == kMaxRank ? " or more"
                                               : absl::StrCat(" to ", most);
  return Check(x.rank() >= least && x.rank() <= most, what, " is ", x.type(),
               ", but must have rank ", least, range);
}

Value Node::Refuse(std::string_view reason) const {
  return builder().Fail(Unsupported(reason));
}

}  // namespace tilewright::importer
