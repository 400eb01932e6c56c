#include "importer/reader.h"

#include <algorithm>
#include <map>
#include <memory>
#include <set>
#include <tuple>
#include <utility>

#include "importer/batch_norm.h"
#include "importer/context.h"
#include "importer/custom_op.h"
#include "importer/functions.h"
#include "importer/labels.h"
#include "importer/op_table.h"
#include "importer/schemas.h"
#include "onnx/onnx_pb.h"
#include "support/text.h"

namespace tilewright::importer {
namespace {

constexpr int kMaxGraphDepth = 16;
constexpr int kMaxCallDepth = 64;
// Functions that call each other can stand for any number of nodes.
constexpr int64_t kMaxNodes = 1 << 20;

// Reading goes on after an error, so that all that is unsupported is counted.
class Reader {
 public:
  explicit Reader(TensorStore store) : store_(std::move(store)) {}

  void AddFunction(const onnx::FunctionProto& function) {
    functions_[{DomainOf(function.domain()), function.name(),
                function.overload()}] = &function;
  }

  SourceGraph ReadGraph(const onnx::GraphProto& proto, const Context& context);

  // The body of the standard op that `node` calls.
  static absl::StatusOr<SourceGraph> Expand(
      const Schema& schema, const onnx::NodeProto& node, Context context,
      const std::vector<std::optional<TensorType>>& types);

  absl::Status status() const;
  const std::vector<absl::Status>& missing() const { return missing_; }

 private:
  void CountType(int64_t code);
  void CountType(const onnx::TypeProto& type, bool is_output);
  void ReadInitializer(const onnx::TensorProto& proto, const std::string& name,
                       SourceGraph& graph);
  template <typename Proto>
  Parameter Read(const Proto& proto, std::string_view owner);
  Attribute ReadAttribute(const BoundAttribute& attribute,
                          const Origin& origin);
  void ReadNode(const onnx::NodeProto& proto, const Context& context,
                SourceGraph& graph);
  void Inline(const onnx::FunctionProto& function, const onnx::NodeProto& call,
              const Context& outer, SourceGraph& graph);
  // A registered function would ignore an attribute that it lacks.
  void CheckAttributes(const onnx::FunctionProto& function,
                       const onnx::NodeProto& call, const Context& context);
  // Gives the node its op, and checks it against the op's schema.
  void Resolve(const onnx::NodeProto& proto, const Context& context,
               SourceNode& node);

  TensorStore store_;
  std::map<std::tuple<std::string, std::string, std::string>,
           const onnx::FunctionProto*>
      functions_;
  std::map<std::pair<const OpEntry*, int>, std::shared_ptr<const Attributes>>
      defaults_;
  int64_t nodes_read_ = 0;
  int graph_depth_ = 0;
  std::map<std::string, int64_t> unsupported_;
  std::vector<absl::Status> missing_;
  absl::Status status_;
};

absl::Status Reader::status() const {
  if (unsupported_.empty()) return status_;
  std::string list;
  for (const auto& [what, count] : unsupported_) {
    absl::StrAppend(&list, "\n  ", count, " x ", what);
  }
  return Unsupported("the model uses ops or types that are not supported:",
                     list);
}

void Reader::CountType(int64_t code) {
  if (code != onnx::TensorProto::UNDEFINED && !DTypeFromOnnx(code).ok()) {
    ++unsupported_[absl::StrCat("the type ", OnnxTypeName(code))];
  }
}

// Text and maps can be outputs, where FollowLabels accounts for them.
void Reader::CountType(const onnx::TypeProto& type, bool is_output) {
  const onnx::TypeProto& held =
      type.has_optional_type() ? type.optional_type().elem_type() : type;
  const onnx::TypeProto& element =
      held.has_sequence_type() ? held.sequence_type().elem_type() : held;
  const int64_t code = element.tensor_type().elem_type();
  if (!is_output || code != onnx::TensorProto::STRING) CountType(code);
  if (element.has_map_type() && !is_output) ++unsupported_["the type map"];
  if (element.has_sequence_type() || element.has_optional_type())
    ++unsupported_["a sequence of sequences or of optionals"];
  if (element.has_sparse_tensor_type())
    ++unsupported_["the type sparse tensor"];
  if (element.has_opaque_type()) ++unsupported_["the type opaque"];
}

template <typename Proto>
Parameter Reader::Read(const Proto& proto, std::string_view owner) {
  absl::StatusOr<Parameter> value = Parameter();
  if constexpr (std::is_same_v<Proto, onnx::TensorProto>) {
    CountType(proto.data_type());
    if (status_.ok()) value = ReadParameter(proto, store_);
  } else if (status_.ok()) {
    value = ReadTensor(proto, store_);
  }
  status_.Update(InContext(value.status(), owner));
  if (value.ok() && value->is_missing())
    missing_.push_back(InContext(value->Read().status(), owner));
  return value.value_or(Parameter());
}

void Reader::ReadInitializer(const onnx::TensorProto& proto,
                             const std::string& name, SourceGraph& graph) {
  const std::string owner = absl::StrCat("the initializer ", Quoted(name));
  if (proto.data_type() != onnx::TensorProto::STRING) {
    graph.initializers[name] = Read(proto, owner);
    return;
  }
  Names& labels = graph.labels[name];
  for (const std::string& text : proto.string_data())
    labels.push_back(Printable(text));
  onnx::TensorProto positions;
  positions.set_data_type(onnx::TensorProto::INT64);
  *positions.mutable_dims() = proto.dims();
  for (int64_t i = 0; i < std::ssize(labels); ++i) positions.add_int64_data(i);
  // With no store, the tensor has its own copy.
  const absl::StatusOr<Tensor> tensor = ReadTensor(positions, {});
  status_.Update(InContext(tensor.status(), owner));
  graph.initializers[name] = tensor.value_or(Tensor());
}

Attribute Reader::ReadAttribute(const BoundAttribute& attribute,
                                const Origin& origin) {
  using Proto = onnx::AttributeProto;
  const Proto& proto = *attribute.proto;
  switch (proto.type()) {
    case Proto::FLOAT:
      return double{proto.f()};
    case Proto::STRING:
      return Printable(proto.s());
    case Proto::TENSOR:
      return Read(proto.t(), origin.ToString());
    case Proto::SPARSE_TENSOR:
      return Read(proto.sparse_tensor(), origin.ToString());
    case Proto::GRAPH:
      return std::make_shared<const SourceGraph>(
          ReadGraph(proto.g(), *attribute.context));
    case Proto::INTS:
      return Dims(proto.ints().begin(), proto.ints().end());
    case Proto::FLOATS:
      return std::vector<double>(proto.floats().begin(), proto.floats().end());
    case Proto::STRINGS: {
      Names strings;
      for (const auto& text : proto.strings()) {
        strings.push_back(Printable(text));
      }
      return strings;
    }
    default:  // No supported op takes the other kinds.
      return proto.i();
  }
}

void Reader::Resolve(const onnx::NodeProto& proto, const Context& context,
                     SourceNode& node) {
  const std::string domain = DomainOf(proto.domain());
  const std::string name = QualifiedName(domain, Printable(proto.op_type()));
  const OpEntry* custom = FindCustomOp(name);
  node.op = custom != nullptr ? custom : FindOp(name);
  if (node.op == nullptr) {
    ++unsupported_[absl::StrCat(name, " (", WhyUnsupported(name), ")")];
    return;
  }
  // onnxruntime's tools don't always import the opset of its own ops.
  if (custom == nullptr && IsOnnxRuntimes(*node.op)) {
    node.version = 1;
    node.has_schema = false;
    node.defaults = std::make_shared<const Attributes>();
    return;
  }
  if (!context.opsets.contains(domain)) {
    status_.Update(Invalid(node.origin.ToString(),
                           ": the model imports no opset for its domain"));
    return;
  }
  if (custom != nullptr) {
    node.version = static_cast<int>(context.opsets.at(domain));
    node.defaults = std::make_shared<const Attributes>();
    return;
  }
  const auto schema = Schema::Find(name, context.opsets.at(domain));
  if (!schema.ok()) {
    ++unsupported_[absl::StrCat(name, " (", schema.status().message(), ")")];
    return;
  }
  node.version = schema->version();
  if (name == "Cast" && node.attributes.contains("to")) {
    const int64_t to = context.AttributesOf(proto).at("to").proto->i();
    if (to != onnx::TensorProto::STRING) CountType(to);
  }

  auto& defaults = defaults_[{node.op, node.version}];
  if (defaults == nullptr) {
    Attributes values;
    for (const onnx::AttributeProto* value : schema->defaults()) {
      values[value->name()] = ReadAttribute({value, &context}, node.origin);
    }
    defaults = std::make_shared<const Attributes>(std::move(values));
  }
  node.defaults = defaults;

  // The node as it is in this call. Only a function body reads the values.
  const bool has_body = std::holds_alternative<FunctionBody>(node.op->import);
  const auto resolved = std::make_shared<onnx::NodeProto>();
  resolved->set_op_type(proto.op_type());
  resolved->set_domain(domain);
  resolved->mutable_input()->Assign(node.inputs.begin(), node.inputs.end());
  resolved->mutable_output()->Assign(node.outputs.begin(), node.outputs.end());
  for (const auto& [key, attribute] : context.AttributesOf(proto)) {
    onnx::AttributeProto& copy = *resolved->add_attribute();
    if (has_body) copy = *attribute.proto;
    copy.set_name(key);
    copy.set_type(attribute.proto->type());
  }
  status_.Update(InContext(schema->Check(*resolved), node.origin.ToString()));
  if (has_body) {
    node.expand = [schema = *schema, resolved,
                   call = Context{context.opsets, node.origin}](
                      const std::vector<std::optional<TensorType>>& types) {
      return Expand(schema, *resolved, call, types);
    };
  }
}

void Reader::ReadNode(const onnx::NodeProto& proto, const Context& context,
                      SourceGraph& graph) {
  if (++nodes_read_ > kMaxNodes) {
    status_.Update(Unsupported("the model has over ", kMaxNodes, " nodes"));
    return;
  }
  const auto function = functions_.find(
      {DomainOf(proto.domain()), proto.op_type(), proto.overload()});
  if (function != functions_.end()) {
    Inline(*function->second, proto, context, graph);
    return;
  }
  if (const onnx::FunctionProto* registered = FindFunction(QualifiedName(
          DomainOf(proto.domain()), Printable(proto.op_type())))) {
    CheckAttributes(*registered, proto, context);
    Inline(*registered, proto, context, graph);
    return;
  }
  SourceNode node{.origin = context.OriginOf(proto)};
  for (const auto& name : proto.input()) {
    node.inputs.push_back(context.Name(name));
  }
  for (const auto& name : proto.output()) {
    node.outputs.push_back(context.Name(name));
  }
  for (const auto& [name, bound] : context.AttributesOf(proto)) {
    node.attributes[name] = ReadAttribute(bound, node.origin);
  }
  std::set<std::string> captures;
  for (const SourceGraph* body : node.Subgraphs()) {
    captures.insert(body->captures.begin(), body->captures.end());
  }
  node.captures.assign(captures.begin(), captures.end());
  Resolve(proto, context, node);
  graph.nodes.push_back(std::move(node));
}

void Reader::CheckAttributes(const onnx::FunctionProto& function,
                             const onnx::NodeProto& call,
                             const Context& context) {
  std::set<std::string> known(function.attribute().begin(),
                              function.attribute().end());
  for (const auto& one : function.attribute_proto()) known.insert(one.name());
  for (const auto& [name, bound] : context.AttributesOf(call)) {
    if (known.contains(name)) continue;
    status_.Update(Invalid(context.OriginOf(call).ToString(),
                           ": the op's definition has no attribute ",
                           Quoted(name)));
  }
}

void Reader::Inline(const onnx::FunctionProto& function,
                    const onnx::NodeProto& call, const Context& outer,
                    SourceGraph& graph) {
  const Origin origin = outer.OriginOf(call);
  if (outer.depth == kMaxCallDepth) {
    status_.Update(Invalid(origin.ToString(), ": the function ",
                           Quoted(Printable(function.name())),
                           " calls itself, or calls nest too deep"));
    nodes_read_ = kMaxNodes;
    return;
  }
  if (call.input_size() > function.input_size() ||
      call.output_size() > function.output_size()) {
    status_.Update(Invalid(origin.ToString(), ": its function has only ",
                           function.input_size(), " inputs and ",
                           function.output_size(), " outputs"));
    return;
  }
  Context inner{.opsets = outer.opsets,
                .caller = origin,
                .attributes = outer.AttributesOf(call),
                .suffix = absl::StrCat(" in call ", nodes_read_),
                .depth = outer.depth + 1};
  inner.AddOpsets(function);
  for (const onnx::AttributeProto& value : function.attribute_proto()) {
    inner.attributes.insert({value.name(), {&value, &inner}});
  }
  for (int i = 0; i < function.input_size(); ++i) {
    inner.arguments[function.input(i)] =
        i < call.input_size() ? outer.Name(call.input(i)) : "";
  }
  for (const auto& node : function.node()) ReadNode(node, inner, graph);
  // An output may be an input or another output too, so it can't be renamed.
  for (int i = 0; i < call.output_size(); ++i) {
    if (call.output(i).empty()) continue;
    graph.nodes.push_back({.origin = origin,
                           .op = FindOp("Identity"),
                           .inputs = {inner.Name(function.output(i))},
                           .outputs = {outer.Name(call.output(i))},
                           .defaults = std::make_shared<const Attributes>()});
  }
}

SourceGraph Reader::ReadGraph(const onnx::GraphProto& proto,
                              const Context& context) {
  SourceGraph graph;
  if (graph_depth_ > kMaxGraphDepth) {
    status_.Update(
        Unsupported("subgraphs nest over ", kMaxGraphDepth, " deep"));
    return graph;
  }
  for (const auto& input : proto.input()) {
    CountType(input.type(), /*is_output=*/false);
    graph.inputs.push_back(context.Name(input.name()));
    if (input.type().tensor_type().shape().dim_size() > 0)
      graph.inputs_with_axes.insert(graph.inputs.back());
  }
  for (const auto& output : proto.output()) {
    CountType(output.type(), /*is_output=*/true);
    graph.outputs.push_back(context.Name(output.name()));
  }
  for (const auto& dense : proto.initializer()) {
    ReadInitializer(dense, context.Name(dense.name()), graph);
  }
  for (const auto& sparse : proto.sparse_initializer()) {
    const std::string name = context.Name(sparse.values().name());
    graph.initializers[name] =
        Read(sparse, absl::StrCat("the initializer ", Quoted(name)));
  }
  ++graph_depth_;
  for (const auto& node : proto.node()) ReadNode(node, context, graph);
  --graph_depth_;
  status_.Update(SortNodes(graph));
  DropSavedStatistics(graph);
  return graph;
}

absl::StatusOr<SourceGraph> Reader::Expand(
    const Schema& schema, const onnx::NodeProto& node, Context context,
    const std::vector<std::optional<TensorType>>& types) {
  onnx::FunctionProto function;
  ABSL_RETURN_IF_ERROR(schema.BuildFunction(
      node, types, context.opsets[node.domain()], function));
  context.AddOpsets(function);
  context.attributes = context.AttributesOf(node);
  for (const onnx::AttributeProto* value : schema.defaults()) {
    context.attributes.insert({value->name(), {value, &context}});
  }
  SourceGraph body;
  for (int i = 0; i < function.input_size(); ++i) {
    body.inputs.push_back(function.input(i));
    if (i >= std::ssize(types) || !types[i]) {
      context.arguments[function.input(i)] = "";
    }
  }
  // A body need not make the outputs that aren't wanted.
  for (int i = 0; i < std::min(node.output_size(), function.output_size());
       ++i) {
    body.outputs.push_back(function.output(node.output(i).empty() ? 0 : i));
  }
  Reader reader({});
  for (const auto& inner : function.node()) {
    reader.ReadNode(inner, context, body);
  }
  ABSL_RETURN_IF_ERROR(reader.status());
  return body;
}

absl::Status CheckAllDefined(const SourceGraph& graph) {
  if (graph.captures.empty()) return absl::OkStatus();
  const std::string& name = graph.captures.front();
  for (const SourceNode& node : graph.nodes) {
    if (std::ranges::count(node.Reads(), name) > 0) {
      return Invalid(node.origin.ToString(), ": nothing defines its input ",
                     Quoted(name));
    }
  }
  return Invalid("nothing defines the output ", Quoted(name));
}

// Exporters compute the scales of a Resize and the shape of a MaxUnpool, or
// store them. A model that has them as its own inputs was written against
// ONNX's definition.
void MarkWhereOnnxDecides(SourceGraph& graph) {
  for (SourceNode& node : graph.nodes) {
    node.follows_onnx =
        (node.op->name == "Resize" || node.op->name == "MaxUnpool") &&
        node.inputs.size() > 2 &&
        !graph.initializers.contains(node.inputs[2]) &&
        std::ranges::count(graph.inputs, node.inputs[2]) > 0;
  }
}

}  // namespace

bool IsFromPyTorch(const onnx::ModelProto& model) {
  return model.producer_name() == "pytorch";
}

absl::StatusOr<SourceGraph> ReadModel(const onnx::ModelProto& model,
                                      const TensorStore& store,
                                      std::vector<absl::Status>& missing) {
  Context context;
  context.AddOpsets(model);
  // Models from before there were opsets import none.
  if (context.opsets.empty() && model.ir_version() < 3) context.opsets[""] = 1;
  if (context.opsets.contains("") && context.opsets[""] > NewestOpset()) {
    return Unsupported("the model is of opset ", context.opsets[""],
                       ", but the newest that is supported is ", NewestOpset());
  }
  Reader reader(store);
  for (const auto& function : model.functions()) reader.AddFunction(function);
  SourceGraph graph = reader.ReadGraph(model.graph(), context);
  ABSL_RETURN_IF_ERROR(reader.status());
  missing = reader.missing();
  ABSL_RETURN_IF_ERROR(CheckAllDefined(graph));
  ABSL_RETURN_IF_ERROR(FollowLabels(graph));
  if (!IsFromPyTorch(model)) MarkWhereOnnxDecides(graph);
  return graph;
}

}  // namespace tilewright::importer
