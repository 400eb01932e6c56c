#include "importer/functions.h"

#include <exception>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "absl/base/no_destructor.h"
#include "importer/context.h"
#include "importer/custom_op.h"
#include "importer/op_table.h"
#include "onnx/defs/parser.h"
#include "onnx/onnx_pb.h"
#include "support/text.h"

namespace tilewright::importer {
namespace {

using Function = std::unique_ptr<const onnx::FunctionProto>;

// A function that is replaced stays, since a model may be reading it.
struct Registry {
  std::mutex mutex;
  std::map<std::string, std::vector<Function>, std::less<>> functions;
};

Registry& TheRegistry() {
  static absl::NoDestructor<Registry> registry;
  return *registry;
}

absl::StatusOr<Function> Parse(std::string_view source, FunctionForm form) {
  auto function = std::make_unique<onnx::FunctionProto>();
  if (form == FunctionForm::kBytes) {
    if (!function->ParseFromString(source))
      return Invalid("it is no ONNX function");
    return function;
  }
  try {
    const auto status =
        onnx::OnnxParser::Parse(*function, std::string(source).c_str());
    if (!status.IsOK()) return Invalid(Printable(status.ErrorMessage()));
  } catch (const std::exception& error) {
    return Invalid(Printable(error.what()));
  }
  return function;
}

}  // namespace

absl::Status RegisterFunction(std::string_view domain, std::string_view op_type,
                              std::string_view function, FunctionForm form) {
  const std::string name =
      QualifiedName(DomainOf(std::string(domain)), std::string(op_type));
  if (op_type.empty()) return Invalid("an op needs a type");
  if (FindOp(name) != nullptr || FindCustomOp(name) != nullptr) {
    return absl::AlreadyExistsError("there is an op " + Quoted(name) +
                                    " already");
  }
  absl::StatusOr<Function> parsed = Parse(function, form);
  ABSL_RETURN_IF_ERROR(
      InContext(parsed.status(), "the definition of " + Quoted(name)));
  if ((*parsed)->output_size() == 0)
    return Invalid("the definition of ", Quoted(name), " has no output");
  Registry& registry = TheRegistry();
  const std::scoped_lock lock(registry.mutex);
  registry.functions[name].push_back(*std::move(parsed));
  return absl::OkStatus();
}

const onnx::FunctionProto* FindFunction(std::string_view qualified_name) {
  Registry& registry = TheRegistry();
  const std::scoped_lock lock(registry.mutex);
  const auto found = registry.functions.find(qualified_name);
  return found == registry.functions.end() ? nullptr
                                           : found->second.back().get();
}

}  // namespace tilewright::importer
