#include "importer/model.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <fstream>
#include <random>
#include <set>
#include <system_error>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/str_split.h"
#include "google/protobuf/io/zero_copy_stream_impl.h"
#include "importer/file_kind.h"
#include "importer/model_contents.h"
#include "importer/parts.h"
#include "importer/reader.h"
#include "importer/segments.h"
#include "importer/translate.h"
#include "onnx/onnx_pb.h"
#include "support/text.h"
#include "utf8_validity.h"

namespace tilewright {
namespace {

constexpr int kReadBytes = 256 << 10;

// A file that is cut between two fields parses, but lacks the later ones.
bool IsWhole(const onnx::ModelProto& proto) {
  return proto.has_graph() &&
         (proto.opset_import_size() > 0 || proto.ir_version() < 3);
}

absl::Status NotAModel(std::string_view what, std::string_view head) {
  return Invalid(what, " is not an ONNX model: ", DescribeNonModel(head));
}

absl::Status CheckUtf8(const std::string& name) {
  if (utf8_range::IsStructurallyValid(name)) return absl::OkStatus();
  return Invalid("the name \"", absl::CHexEscape(name), "\" is not UTF-8");
}

absl::StatusOr<Declaration> Declare(const onnx::ValueInfoProto& proto) {
  ABSL_RETURN_IF_ERROR(CheckUtf8(proto.name()));
  Declaration declaration{.name = proto.name(),
                          .is_optional = proto.type().has_optional_type()};
  const onnx::TypeProto& held = declaration.is_optional
                                    ? proto.type().optional_type().elem_type()
                                    : proto.type();
  declaration.is_sequence = held.has_sequence_type();
  const auto& type =
      (declaration.is_sequence ? held.sequence_type().elem_type() : held)
          .tensor_type();
  const absl::StatusOr<DType> dtype = DTypeFromOnnx(type.elem_type());
  declaration.dtype = dtype.value_or(DType::kF32);
  declaration.has_type = dtype.ok();
  if (!type.has_shape()) return declaration;
  std::vector<Dimension>& shape = declaration.shape.emplace();
  for (const auto& dim : type.shape().dim()) {
    ABSL_RETURN_IF_ERROR(CheckUtf8(dim.dim_param()));
    shape.push_back({.name = dim.dim_param()});
    // Some exporters write -1 for an open dimension.
    if (dim.has_dim_value() && dim.dim_value() >= 0) {
      shape.back().size = dim.dim_value();
    }
  }
  return declaration;
}

// Says of an output that it holds labels or maps, if it does.
void AddLabels(const importer::SourceGraph& graph, Declaration& output) {
  if (const auto at = graph.labels.find(output.name);
      at != graph.labels.end()) {
    output.labels = at->second;
    output.dtype = DType::kI64;
  }
  if (const auto at = graph.keys.find(output.name); at != graph.keys.end()) {
    output.keys = at->second;
    output.is_sequence = false;
  }
  output.has_type |= output.labels || output.keys;
}

// What the bound tensors under `name` stand for, as inputs of the frame.
importer::Item Feed(const std::string& name, const importer::Names& parts,
                    const Bindings& bindings, importer::Frame& frame) {
  Values tensors;
  for (const std::string& part : parts) {
    const auto& [type, value] = bindings.at(part);
    CHECK(!value || value->type() == type) << part;
    frame.builder().set_origin({part, "Input"});
    tensors.push_back(frame.Feed(part, type, value));
  }
  if (parts[0] == name) return tensors[0];
  if (parts[0] == NothingMark(name)) return {};
  return importer::Item::Sequence(tensors[0].dtype(),
                                  {tensors.begin() + 1, tensors.end()});
}

// The reverse: adds the named tensors that stand for an output.
void AddParts(const std::string& name, const importer::Item& item,
              Builder& builder, Values& tensors, importer::Names& names) {
  using Kind = importer::Item::Kind;
  if (item.kind != Kind::kTensor) {
    tensors.push_back(builder.Constant(Tensor(TensorType{item.dtype, {0}})));
    names.push_back(item.kind == Kind::kNothing ? NothingMark(name)
                                                : SequenceMark(name));
  }
  for (int64_t i = 0; i < std::ssize(item.tensors); ++i) {
    tensors.push_back(item.tensors[i]);
    names.push_back(item.kind == Kind::kTensor ? name : ElementName(name, i));
  }
}

std::vector<std::filesystem::path> FilesOf(onnx::ModelProto& proto,
                                           const std::filesystem::path& file) {
  const importer::Parts parts(proto);
  std::set<std::string> locations;
  for (const onnx::TensorProto* tensor : parts.tensors) {
    for (const auto& entry : tensor->external_data()) {
      if (entry.key() == "location") locations.insert(entry.value());
    }
  }
  std::vector files = {std::filesystem::absolute(file)};
  for (const std::string& location : locations)
    files.push_back(files[0].parent_path() / location);
  return files;
}

absl::Status CheckPartNames(std::vector<Declaration> ports,
                            const std::vector<Declaration>& more) {
  ports.insert(ports.end(), more.begin(), more.end());
  for (const Declaration& whole : ports) {
    if (whole.is_plain()) continue;
    for (const Declaration& other : ports) {
      if (!IsPartOf(other.name, whole.name)) continue;
      return Unsupported(Quoted(other.name), " is named like a part of ",
                         Quoted(whole.name), ". Rename one of them");
    }
  }
  return absl::OkStatus();
}

void ForEachGraph(const importer::SourceGraph& graph,
                  absl::FunctionRef<void(const importer::SourceGraph&)> visit) {
  visit(graph);
  for (const importer::SourceNode& node : graph.nodes) {
    for (const importer::SourceGraph* inner : node.Subgraphs())
      ForEachGraph(*inner, visit);
  }
}

}  // namespace

absl::StatusOr<Model> Model::Contents::Read(
    const std::shared_ptr<onnx::ModelProto>& proto,
    std::optional<std::filesystem::path> file, ExternalWeights external) {
  auto contents = std::make_shared<Contents>();
  contents->proto = proto;
  if (file) contents->files = FilesOf(*proto, *file);
  contents->store = {proto, std::move(file),
                     external == ExternalWeights::kLeave};
  contents->from_pytorch = importer::IsFromPyTorch(*proto);
  ABSL_ASSIGN_OR_RETURN(
      contents->whole,
      importer::ReadModel(*proto, contents->store, contents->missing));
  const importer::SourceGraph& graph = contents->whole;
  for (const auto& input : proto->graph().input()) {
    ABSL_ASSIGN_OR_RETURN(Declaration declaration, Declare(input));
    if (const auto at = graph.initializers.find(input.name());
        at != graph.initializers.end()) {
      declaration.dtype = at->second.dtype();
      contents->optional_inputs.push_back(std::move(declaration));
    } else if (input.name() == kRandomKeyName) {
      return Unsupported("no input can be named ", Quoted(input.name()));
    } else if (declaration.has_type) {
      contents->inputs.push_back(std::move(declaration));
    } else {
      return Invalid("the input ", Quoted(input.name()), " has no type");
    }
  }
  for (const auto& output : proto->graph().output()) {
    ABSL_ASSIGN_OR_RETURN(contents->outputs.emplace_back(), Declare(output));
    AddLabels(graph, contents->outputs.back());
  }
  if (contents->outputs.empty()) return Invalid("the model has no outputs");
  contents->segments = importer::CutIntoSegments(graph);
  if (!std::ranges::all_of(contents->outputs, &Declaration::has_type))
    contents->InferOutputs();
  ABSL_RETURN_IF_ERROR(CheckPartNames(contents->inputs, contents->outputs));
  return Model(std::move(contents));
}

void Model::Contents::InferOutputs() {
  // Any size serves for an open one, unless a shape in the model forbids it.
  for (const int64_t open : {1, 64}) {
    Bindings bindings;
    bool is_static = segments.size() == 1;
    for (const Declaration& input : inputs) {
      is_static &= input.shape && input.is_plain();
      TensorType type{input.dtype, {}};
      for (const Dimension& dim :
           input.shape.value_or(std::vector<Dimension>())) {
        is_static &= dim.size.has_value();
        type.shape.push_back(dim.size.value_or(open));
      }
      bindings[input.name] = {type};
    }
    for (const importer::SourceGraph& segment : segments) {
      importer::Frame frame;
      const auto imported = Import(segment, bindings, frame);
      if (!imported.ok()) break;
      for (const auto& [name, value] : imported->graph.outputs())
        bindings[name] = {imported->graph.type(value)};
    }
    for (Declaration& output : outputs) {
      const importer::Names parts = PartNames(output.name, bindings);
      if (output.has_type || parts.empty()) continue;
      const TensorType& type = bindings[parts[0]].type;
      output.has_type = true;
      output.dtype = type.dtype;
      output.is_sequence = parts[0] == SequenceMark(output.name);
      if (!is_static || parts[0] != output.name) continue;
      std::vector<Dimension>& shape = output.shape.emplace();
      for (const int64_t size : type.shape) shape.push_back({size});
    }
    if (is_static || std::ranges::all_of(outputs, &Declaration::has_type))
      break;
  }
}

void BindRandomKey(uint64_t seed, uint64_t run, int segment,
                   Bindings& bindings) {
  // The standard fixes this algorithm, which takes 32 bits of each number.
  std::seed_seq mixer = {seed, seed >> 32, run, run >> 32,
                         static_cast<uint64_t>(segment)};
  std::array<uint32_t, 2> words{};
  mixer.generate(words.begin(), words.end());
  const Tensor key(Scalar{DType::kU64, std::bit_cast<uint64_t>(words)});
  bindings[std::string(kRandomKeyName)] = {key.type(), key};
}

Model::Model(std::shared_ptr<const Contents> contents)
    : contents_(std::move(contents)) {}

absl::StatusOr<Model> Model::Load(const std::filesystem::path& path) {
  return Open(path, ExternalWeights::kRead);
}

absl::StatusOr<Model> Model::FromBytes(std::string_view bytes) {
  return OpenBytes(bytes, ExternalWeights::kRead);
}

absl::StatusOr<Model> Model::Open(const std::filesystem::path& path,
                                  ExternalWeights external) {
  const std::string name = Quoted(path.string());
  std::error_code error;
  const auto size =
      static_cast<int64_t>(std::filesystem::file_size(path, error));
  std::ifstream file;
  if (!error) file.open(path, std::ios::binary);
  if (!file.is_open()) {
    return absl::ErrnoToStatus(error ? error.value() : errno,
                               absl::StrCat("cannot read ", name));
  }
  // Parsing as the file is read holds the weights only once.
  google::protobuf::io::IstreamInputStream stream(&file, kReadBytes);
  const auto proto = std::make_shared<onnx::ModelProto>();
  if (size <= kMaxProtoBytes && proto->ParseFromZeroCopyStream(&stream) &&
      IsWhole(*proto)) {
    return Contents::Read(proto, path, external);
  }
  std::string head(std::min<int64_t>(size, kReadBytes), '\0');
  file.clear();
  file.seekg(0).read(head.data(), std::ssize(head));
  return NotAModel(name, head);
}

absl::StatusOr<Model> Model::OpenBytes(std::string_view bytes,
                                       ExternalWeights external) {
  const auto proto = std::make_shared<onnx::ModelProto>();
  if (std::ssize(bytes) <= kMaxProtoBytes && proto->ParseFromString(bytes) &&
      IsWhole(*proto)) {
    return Contents::Read(proto, std::nullopt, external);
  }
  return NotAModel("the data", bytes);
}

const std::vector<absl::Status>& Model::missing() const {
  return contents_->missing;
}

std::vector<std::string> Model::NodeNames() const {
  std::vector<std::string> names;
  ForEachGraph(contents_->whole, [&](const importer::SourceGraph& graph) {
    for (const importer::SourceNode& node : graph.nodes)
      names.push_back(node.origin.node);
  });
  return names;
}

std::map<std::string, std::string> Model::ModulesOfNodes() const {
  std::map<std::string, std::string> modules;
  if (contents_->proto == nullptr) return modules;
  for (const onnx::NodeProto& node : contents_->proto->graph().node()) {
    for (const auto& entry : node.metadata_props()) {
      if (entry.key() != "pkg.torch.onnx.name_scopes") continue;
      // A Python list of the modules from the outermost in, and then the call:
      // ['', 'layer1', 'layer1.0', 'add'].
      const std::vector<std::string_view> parts =
          absl::StrSplit(entry.value(), '\'');
      if (parts.size() >= 5)
        modules[node.name()] = Printable(parts[parts.size() - 4]);
    }
  }
  return modules;
}

std::vector<std::string> Model::WeightNames() const {
  std::vector<std::string> names;
  ForEachGraph(contents_->whole, [&](const importer::SourceGraph& graph) {
    for (const auto& [name, value] : graph.initializers) names.push_back(name);
    for (const importer::SourceNode& node : graph.nodes) {
      if (node.origin.op_type.starts_with("Constant"))
        names.push_back(node.origin.node);
    }
  });
  return names;
}

Model Model::WithWeights(
    const std::map<std::string, Parameter>& weights) const {
  auto contents = std::make_shared<Contents>(*contents_);
  std::erase_if(contents->inputs, [&](const Declaration& input) {
    return weights.contains(input.name);
  });
  std::erase_if(contents->whole.inputs, [&](const std::string& name) {
    return weights.contains(name);
  });
  contents->whole.initializers.insert(weights.begin(), weights.end());
  contents->segments = importer::CutIntoSegments(contents->whole);
  return Model(std::move(contents));
}

Model Model::WithoutGraph(std::vector<Declaration> inputs,
                          std::vector<Declaration> outputs,
                          const std::filesystem::path& file) {
  auto contents = std::make_shared<Contents>();
  contents->files = {std::filesystem::absolute(file)};
  importer::SourceGraph& segment = contents->segments.emplace_back();
  for (const Declaration& input : inputs) segment.inputs.push_back(input.name);
  contents->inputs = std::move(inputs);
  contents->outputs = std::move(outputs);
  return Model(std::move(contents));
}

bool Model::has_graph() const { return contents_->proto != nullptr; }

const std::vector<std::filesystem::path>& Model::files() const {
  return contents_->files;
}

const std::vector<Declaration>& Model::inputs() const {
  return contents_->inputs;
}

const std::vector<Declaration>& Model::optional_inputs() const {
  return contents_->optional_inputs;
}

const std::vector<Declaration>& Model::outputs() const {
  return contents_->outputs;
}

int Model::segment_count() const {
  return static_cast<int>(contents_->segments.size());
}

const std::vector<std::string>& Model::SegmentInputs(int segment) const {
  return contents_->segments.at(segment).inputs;
}

Bindings Model::ReadBy(int segment, const Bindings& bindings) const {
  importer::Names names = SegmentInputs(segment);
  names.emplace_back(kRandomKeyName);
  Bindings read;
  for (const std::string& name : names) {
    for (const std::string& part : PartNames(name, bindings))
      read[part] = bindings.at(part);
  }
  return read;
}

absl::StatusOr<ImportedSegment> Model::Import(int segment,
                                              const Bindings& bindings) const {
  if (contents_->proto == nullptr)
    return Invalid(
        "an executable has no graph to compile. Give the ONNX model");
  const auto key = bindings.find(kRandomKeyName);
  importer::Frame frame(key != bindings.end() ? key->second.value
                                              : std::nullopt);
  return Contents::Import(contents_->segments.at(segment), bindings, frame);
}

absl::StatusOr<ImportedSegment> Model::Contents::Import(
    const importer::SourceGraph& source, const Bindings& bindings,
    importer::Frame& frame) {
  importer::Scope feeds;
  for (const std::string& name : source.inputs) {
    const importer::Names parts = PartNames(name, bindings);
    if (parts.empty()) {
      if (source.initializers.contains(name)) continue;
      return Invalid("the input ", Quoted(name), " is not given");
    }
    for (const std::string& part : parts) {
      ABSL_RETURN_IF_ERROR(InContext(CheckShape(bindings.at(part).type.shape),
                                     absl::StrCat("the input ", Quoted(part))));
    }
    feeds[name] = Feed(name, parts, bindings, frame);
  }
  // For the outputs that no node makes.
  frame.builder().set_origin({"initializers", "Constant"});
  const importer::Items items =
      importer::Translate(source, frame, std::move(feeds), /*may_cut=*/true);
  if (frame.wanted_cut())
    return ImportedSegment{.cut_before = frame.wanted_cut()};
  Values outputs;
  importer::Names names;
  for (size_t i = 0; i < items.size(); ++i)
    AddParts(source.outputs[i], items[i], frame.builder(), outputs, names);
  ABSL_ASSIGN_OR_RETURN(Graph graph, frame.Finish(outputs, names));
  return ImportedSegment{std::move(graph),
                         {frame.feeds_used().begin(), frame.feeds_used().end()},
                         frame.host_nodes()};
}

Model Model::Cut(int segment, int cut_before) const {
  const std::vector<importer::SourceGraph> parts =
      importer::CutIntoSegments(contents_->segments.at(segment), cut_before);
  CHECK_GT(parts.size(), 1);
  auto contents = std::make_shared<Contents>(*contents_);
  auto& segments = contents->segments;
  segments.insert(segments.erase(segments.begin() + segment), parts.begin(),
                  parts.end());
  return Model(std::move(contents));
}

}  // namespace tilewright
