#include "importer/model.h"

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <set>
#include <system_error>
#include <utility>

#include "absl/strings/escaping.h"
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
  const auto& type = proto.type().tensor_type();
  Declaration declaration{
      proto.name(), DTypeFromOnnx(type.elem_type()).value_or(DType::kF32)};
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

}  // namespace

absl::StatusOr<Model> Model::Contents::Read(
    const std::shared_ptr<onnx::ModelProto>& proto,
    std::optional<std::filesystem::path> file) {
  auto contents = std::make_shared<Contents>();
  contents->proto = proto;
  if (file) contents->files = FilesOf(*proto, *file);
  contents->store = {proto, std::move(file)};
  contents->from_pytorch = proto->producer_name() == "pytorch";
  ABSL_ASSIGN_OR_RETURN(contents->whole,
                        importer::ReadModel(*proto, contents->store));
  const importer::SourceGraph& graph = contents->whole;
  for (const auto& input : proto->graph().input()) {
    ABSL_ASSIGN_OR_RETURN(Declaration declaration, Declare(input));
    if (const auto at = graph.initializers.find(input.name());
        at != graph.initializers.end()) {
      declaration.dtype = at->second.dtype();
      contents->optional_inputs.push_back(std::move(declaration));
    } else if (DTypeFromOnnx(input.type().tensor_type().elem_type()).ok()) {
      contents->inputs.push_back(std::move(declaration));
    } else {
      return Invalid("the input ", Quoted(input.name()), " has no type");
    }
  }
  for (const auto& output : proto->graph().output()) {
    ABSL_ASSIGN_OR_RETURN(contents->outputs.emplace_back(), Declare(output));
  }
  if (contents->outputs.empty()) return Invalid("the model has no outputs");
  contents->segments = importer::CutIntoSegments(graph);
  return Model(std::move(contents));
}

Model::Model(std::shared_ptr<const Contents> contents)
    : contents_(std::move(contents)) {}

absl::StatusOr<Model> Model::Load(const std::filesystem::path& path) {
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
    return Contents::Read(proto, path);
  }
  std::string head(std::min<int64_t>(size, kReadBytes), '\0');
  file.clear();
  file.seekg(0).read(head.data(), std::ssize(head));
  return NotAModel(name, head);
}

absl::StatusOr<Model> Model::FromBytes(std::string_view bytes) {
  const auto proto = std::make_shared<onnx::ModelProto>();
  if (std::ssize(bytes) <= kMaxProtoBytes && proto->ParseFromString(bytes) &&
      IsWhole(*proto)) {
    return Contents::Read(proto, std::nullopt);
  }
  return NotAModel("the data", bytes);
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

absl::StatusOr<ImportedSegment> Model::Import(int segment,
                                              const Bindings& bindings) const {
  if (contents_->proto == nullptr)
    return Invalid(
        "an executable has no graph to compile. Give the ONNX model");
  importer::Frame frame;
  return Contents::Import(contents_->segments.at(segment), bindings, frame);
}

absl::StatusOr<ImportedSegment> Model::Contents::Import(
    const importer::SourceGraph& source, const Bindings& bindings,
    importer::Frame& frame) {
  std::map<std::string, Value> feeds;
  for (const std::string& name : source.inputs) {
    const auto binding = bindings.find(name);
    if (binding == bindings.end()) {
      if (source.initializers.contains(name)) continue;
      return Invalid("the input ", Quoted(name), " is not given");
    }
    const auto& [type, value] = binding->second;
    CHECK(!value || value->type() == type) << name;
    ABSL_RETURN_IF_ERROR(InContext(CheckShape(type.shape),
                                   absl::StrCat("the input ", Quoted(name))));
    frame.builder().set_origin({name, "Input"});
    feeds[name] = frame.Feed(name, type, value);
  }
  // For the outputs that no node makes.
  frame.builder().set_origin({"initializers", "Constant"});
  const Values outputs =
      importer::Translate(source, frame, std::move(feeds), /*may_cut=*/true);
  if (frame.wanted_cut())
    return ImportedSegment{.cut_before = frame.wanted_cut()};
  ABSL_ASSIGN_OR_RETURN(Graph graph, frame.Finish(outputs, source.outputs));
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
