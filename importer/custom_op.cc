#include "importer/custom_op.h"

#include <map>
#include <mutex>
#include <utility>

#include "absl/base/no_destructor.h"
#include "importer/context.h"
#include "importer/op_table.h"
#include "support/text.h"

namespace tilewright {
namespace {

struct CustomOp {
  importer::OpEntry entry;
  OpForm form;
};

// Ops are only ever added, so pointers to them last.
struct Registry {
  std::mutex mutex;
  std::map<std::string, CustomOp, std::less<>> ops;
};

Registry& TheRegistry() {
  static absl::NoDestructor<Registry> registry;
  return *registry;
}

const CustomOp* Find(std::string_view name) {
  Registry& registry = TheRegistry();
  const std::scoped_lock lock(registry.mutex);
  const auto op = registry.ops.find(name);
  return op == registry.ops.end() ? nullptr : &op->second;
}

Values ImportCustom(importer::Node& node) {
  Values results = Find(node.source().op->name)->form(CustomNode(node));
  for (const Value& result : results) {
    node.Check(result.id().valid() && &result.builder() == &node.builder(),
               "its form gives a value that is not of this graph");
  }
  return results;
}

}  // namespace

const importer::OpEntry* importer::FindCustomOp(
    std::string_view qualified_name) {
  const CustomOp* op = Find(qualified_name);
  return op == nullptr ? nullptr : &op->entry;
}

absl::Status RegisterOp(std::string_view domain, std::string_view op_type,
                        OpForm form) {
  const std::string name = importer::QualifiedName(
      importer::DomainOf(std::string(domain)), std::string(op_type));
  if (op_type.empty() || !form) return Invalid("an op needs a type and a form");
  Registry& registry = TheRegistry();
  const std::scoped_lock lock(registry.mutex);
  if (importer::FindOp(name) != nullptr || registry.ops.contains(name))
    return absl::AlreadyExistsError("there is an op " + Quoted(name) +
                                    " already");
  auto& [key, op] = *registry.ops.try_emplace(name).first;
  op = {{key, &ImportCustom}, std::move(form)};
  return absl::OkStatus();
}

Builder& CustomNode::builder() const { return node_.builder(); }

int CustomNode::version() const { return node_.version(); }

int CustomNode::input_count() const { return node_.input_count(); }

bool CustomNode::has_input(int index) const { return node_.has_input(index); }

Value CustomNode::input(int index) const { return node_.input(index); }

bool CustomNode::has(std::string_view name) const { return node_.has(name); }

int64_t CustomNode::Int(std::string_view name, int64_t absent) const {
  return node_.Int(name, absent);
}

double CustomNode::Float(std::string_view name, double absent) const {
  return node_.Float(name, absent);
}

std::string CustomNode::String(std::string_view name,
                               std::string_view absent) const {
  return has(name) ? node_.String(name) : std::string(absent);
}

Dims CustomNode::Ints(std::string_view name) const { return node_.Ints(name); }

std::vector<double> CustomNode::Floats(std::string_view name) const {
  return node_.Floats(name);
}

bool CustomNode::Check(bool condition, std::string_view message) const {
  return node_.Check(condition, message);
}

}  // namespace tilewright
