#include "importer/schemas.h"

#include <algorithm>
#include <exception>
#include <limits>

#include "absl/strings/ascii.h"
#include "importer/tensor_proto.h"
#include "onnx/defs/schema.h"
#include "support/text.h"

namespace tilewright::importer {
namespace {

const onnx::OpSchema* Lookup(std::string_view name, int64_t opset) {
  const size_t dot = name.rfind('.');
  const bool has_domain = dot != std::string_view::npos;
  return onnx::OpSchemaRegistry::Schema(
      std::string(has_domain ? name.substr(dot + 1) : name),
      static_cast<int>(
          std::clamp<int64_t>(opset, 0, std::numeric_limits<int>::max())),
      std::string(has_domain ? name.substr(0, dot) : ""));
}

std::string KindName(onnx::AttributeProto::AttributeType kind) {
  return absl::AsciiStrToLower(onnx::AttributeProto::AttributeType_Name(kind));
}

absl::Status CheckCount(std::string_view what, int count, int least, int most) {
  if (count >= least && count <= most) return absl::OkStatus();
  return Invalid("it has ", count, " ", what, ", but must have at ",
                 count < least ? "least " : "most ",
                 count < least ? least : most);
}

// A function is written in the ops of one opset, and may have been written
// only for opsets later than the model's.
int BodyOpset(const std::vector<int>& available, int64_t opset) {
  const auto after = std::ranges::upper_bound(available, opset);
  return after == available.begin() ? *after : *std::prev(after);
}

std::vector<onnx::TypeProto> ToProtos(
    const std::vector<std::optional<TensorType>>& types) {
  std::vector<onnx::TypeProto> protos;
  for (const std::optional<TensorType>& type : types) {
    protos.emplace_back();
    if (!type) continue;
    auto* tensor = protos.back().mutable_tensor_type();
    tensor->set_elem_type(OnnxTypeCode(type->dtype));
    auto* shape = tensor->mutable_shape();
    for (const int64_t size : type->shape)
      shape->add_dim()->set_dim_value(size);
  }
  return protos;
}

}  // namespace

int NewestOpset() {
  return onnx::OpSchemaRegistry::DomainToVersionRange::Instance()
      .Map()
      .at("")
      .second;
}

std::string QualifiedName(std::string_view domain, std::string_view op_type) {
  return absl::StrCat(domain, domain.empty() ? "" : ".", op_type);
}

absl::StatusOr<Schema> Schema::Find(std::string_view qualified_name,
                                    int64_t opset) {
  const onnx::OpSchema* schema = Lookup(qualified_name, opset);
  // onnxruntime had these before ONNX did, and writes them into older opsets.
  if (schema == nullptr && (qualified_name == "LayerNormalization" ||
                            qualified_name == "ThresholdedRelu"))
    return Schema(Lookup(qualified_name, Versions(qualified_name).front()));
  if (schema == nullptr) return Invalid("does not exist in opset ", opset);
  if (schema->domain().empty() && opset < kOldestOpset &&
      schema != Lookup(qualified_name, kOldestOpset)) {
    return Unsupported("in its form of opset ", opset,
                       ": convert the model to opset ", kOldestOpset,
                       " or later");
  }
  return Schema(schema);
}

std::vector<int> Schema::Versions(std::string_view qualified_name) {
  std::vector<int> versions;
  const bool has_domain = qualified_name.find('.') != std::string_view::npos;
  for (int opset = has_domain ? 1 : kOldestOpset; opset <= NewestOpset();
       ++opset) {
    const onnx::OpSchema* schema = Lookup(qualified_name, opset);
    if (schema != nullptr &&
        (versions.empty() || versions.back() != schema->since_version())) {
      versions.push_back(schema->since_version());
    }
  }
  return versions;
}

int Schema::version() const { return schema_->since_version(); }

std::vector<const onnx::AttributeProto*> Schema::defaults() const {
  std::vector<const onnx::AttributeProto*> defaults;
  for (const auto& [name, attribute] : schema_->attributes()) {
    if (attribute.default_value.has_type()) {
      defaults.push_back(&attribute.default_value);
    }
  }
  std::ranges::sort(defaults, {}, &onnx::AttributeProto::name);
  return defaults;
}

absl::Status Schema::Check(const onnx::NodeProto& node) const {
  ABSL_RETURN_IF_ERROR(CheckCount("inputs", node.input_size(),
                                  schema_->min_input(), schema_->max_input()));
  ABSL_RETURN_IF_ERROR(CheckCount("outputs", node.output_size(),
                                  schema_->min_output(),
                                  schema_->max_output()));
  for (const onnx::AttributeProto& attribute : node.attribute()) {
    const auto known = schema_->attributes().find(attribute.name());
    if (known == schema_->attributes().end()) {
      return Invalid("version ", version(), " of ", schema_->Name(),
                     " has no attribute ", Quoted(attribute.name()));
    }
    if (attribute.type() != known->second.type) {
      return Invalid("the attribute ", Quoted(attribute.name()), " is of type ",
                     KindName(attribute.type()), ", not ",
                     KindName(known->second.type));
    }
  }
  std::vector<std::string> missing;
  for (const auto& [name, attribute] : schema_->attributes()) {
    if (attribute.required &&
        std::ranges::count(node.attribute(), name,
                           &onnx::AttributeProto::name) == 0) {
      missing.push_back(name);
    }
  }
  if (missing.empty()) return absl::OkStatus();
  return Invalid("the attribute ", Quoted(std::ranges::min(missing)),
                 " is missing");
}

absl::Status Schema::BuildFunction(
    const onnx::NodeProto& node,
    const std::vector<std::optional<TensorType>>& types, int64_t opset,
    onnx::FunctionProto& function) const {
  for (int i = 0; i < schema_->min_input(); ++i) {
    if (!types[i]) return Invalid("input ", i, " is missing");
  }
  if (schema_->HasFunction()) {
    function = *schema_->GetFunction(
        BodyOpset(schema_->function_opset_versions(), opset));
    return absl::OkStatus();
  }
  CHECK(schema_->HasContextDependentFunction()) << schema_->Name();
  // libonnx reports some faults by throwing, and others by its result.
  try {
    if (schema_->BuildContextDependentFunction(
            onnx::FunctionBodyBuildContextImpl(node, ToProtos(types)), function,
            BodyOpset(schema_->context_dependent_function_opset_versions(),
                      opset))) {
      return absl::OkStatus();
    }
  } catch (const std::exception& error) {
    return Invalid(error.what());
  }
  return Invalid("ONNX does not define ", schema_->Name(),
                 " for these inputs and attributes");
}

}  // namespace tilewright::importer
