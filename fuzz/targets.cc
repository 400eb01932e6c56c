#include "fuzz/targets.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <sstream>

#include "backend/host/evaluator.h"
#include "fuzz/seeds.h"
#include "importer/decoder/build_decoder.h"
#include "importer/decoder/safetensors.h"
#include "ir/parser.h"
#include "ir/printer.h"
#include "runtime/checkpoint/checkpoint.h"
#include "runtime/inference_session.h"
#include "runtime/store/executable_file.h"
#include "runtime/tensor_file/npy.h"
#include "runtime/tensor_file/tensor_file.h"
#include "simulator/system/pipeline.h"

namespace tilewright {
namespace {

// Larger jobs are valid, but too slow to fuzz.
constexpr int64_t kSmall = 1 << 14;

bool IsSmall(const Graph& graph) {
  return graph.ops().size() < kSmall / 16 &&
         std::ranges::all_of(
             graph.ops(),
             [&](const Op& op) {
               return std::ranges::all_of(
                          op.results,
                          [&](ValueId id) {
                            const Dims& shape = graph.type(id).shape;
                            return Product(shape) <= kSmall &&
                                   std::ranges::all_of(shape, [](int64_t n) {
                                     return n <= kSmall;
                                   });
                          }) &&
                      std::ranges::all_of(
                          BodiesOf(op.attrs),
                          [](const GraphRef& body) { return IsSmall(*body); });
             });
}

// Mends the header, so that a mutation gets past the checksum.
std::string Resealed(const FileFormat& format, std::string_view file) {
  constexpr size_t kHeaderBytes = 32;
  if (file.size() < kHeaderBytes || !file.starts_with(format.magic))
    return std::string(file);
  uint64_t index_bytes = 0;
  std::memcpy(&index_bytes, &file[kHeaderBytes - sizeof(index_bytes)],
              sizeof(index_bytes));
  file.remove_prefix(kHeaderBytes);
  const std::string_view index = file.substr(0, index_bytes);
  return Seal(format, index, {file.substr(index.size())});
}

absl::Status FuzzImporter(std::string_view bytes) {
  ABSL_ASSIGN_OR_RETURN(const Model model, Model::FromBytes(bytes));
  static const Target tiny = LoadTarget("tiny").value();
  Options options{
      .target = tiny, .checks_remedies = false, .checked = true, .threads = 1};
  for (const Declaration& input : model.inputs()) {
    Dims& shape = options.shapes[input.name];
    for (const Dimension& dim : input.shape.value_or(std::vector<Dimension>()))
      shape.push_back(dim.size.value_or(2));
    if (!CheckShape(shape).ok() || Product(shape) > kSmall)
      return absl::OkStatus();
  }
  TensorMap feeds;
  ABSL_RETURN_IF_ERROR(
      AddRandomFeeds(model, options, /*seed=*/0, feeds).status());
  ABSL_ASSIGN_OR_RETURN(const Bindings bindings, BindFeeds(model, feeds));
  ABSL_ASSIGN_OR_RETURN(const ImportedSegment first, model.Import(0, bindings));
  if (!IsSmall(first.graph)) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(auto session, InferenceSession::Create(model, options));
  return session.Run(feeds).status();
}

absl::Status FuzzIr(std::string_view bytes) {
  ABSL_ASSIGN_OR_RETURN(const Graph graph, ParseGraph(bytes));
  if (!IsSmall(graph)) return absl::OkStatus();
  const std::string text = ToText(graph);
  const absl::StatusOr<Graph> again = ParseGraph(text);
  CHECK_OK(again.status()) << text;
  CHECK_EQ(ToText(*again), text);
  std::vector<Tensor> zeros;
  for (const ValueId input : graph.inputs())
    zeros.emplace_back(graph.type(input));
  return Evaluate(graph, zeros).status();
}

absl::Status FuzzTensors(std::string_view bytes) {
  const std::string_view extension = bytes.starts_with("PK")     ? ".npz"
                                     : bytes.starts_with("\x93") ? ".npy"
                                                                 : ".pb";
  ABSL_ASSIGN_OR_RETURN(const std::vector<NamedTensor> tensors,
                        ParseTensors(extension, bytes));
  for (const auto& [name, tensor] : tensors)
    CHECK(ParseNpy(FormatNpy(tensor)).value().shape() == tensor.shape());
  return absl::OkStatus();
}

absl::Status FuzzExecutable(std::string_view bytes) {
  ThreadPool pool(1);
  ABSL_ASSIGN_OR_RETURN(
      const ExecutableFile file,
      ExecutableFile::Parse(Resealed(kExecutableFormat, bytes), pool));
  const auto device =
      Simulate(file.package, pool, /*checked=*/bytes.size() % 2 == 0);
  if (device->profile().memory().data_bytes() > 1024 * kSmall)
    return absl::OkStatus();
  std::vector<Tensor> zeros;
  for (const auto& [name, type] : file.operands) {
    if (type.elements() > 16 * kSmall) return absl::OkStatus();
    zeros.emplace_back(type);
  }
  return device->Run(zeros).status();
}

absl::Status FuzzCheckpoint(std::string_view bytes) {
  return Checkpoint::Parse(Resealed(kCheckpointFormat, bytes)).status();
}

absl::Status FuzzConfig(std::string_view bytes) {
  ABSL_ASSIGN_OR_RETURN(auto json, importer::JsonObject::Parse(bytes));
  ABSL_ASSIGN_OR_RETURN(const auto config,
                        importer::ReadConfig(std::move(json)));
  if (config.layers * (config.experts + 1) > 64) return absl::OkStatus();
  auto missing =
      [](const importer::WeightPart& part) -> absl::StatusOr<Parameter> {
    return Parameter::Missing(part.name, {DType::kBF16, part.shape},
                              Invalid("no weights"));
  };
  return importer::BuildDecoder(config, {2, 2, 8}, {missing}).status();
}

absl::Status FuzzSafetensors(std::string_view bytes) {
  std::istringstream file((std::string(bytes)));
  ABSL_ASSIGN_OR_RETURN(const auto tensors,
                        importer::ReadSafetensors(file, std::ssize(bytes)));
  for (const auto& [name, tensor] : tensors)
    CHECK_LE(tensor.offset + tensor.type.bytes(), std::ssize(bytes));
  return absl::OkStatus();
}

constexpr auto kTargets = std::to_array<FuzzTarget>(
    {{"importer", FuzzImporter, ModelSeeds},
     {"ir", FuzzIr, IrSeeds},
     {"tensors", FuzzTensors, TensorSeeds},
     {"executable", FuzzExecutable, ExecutableSeeds},
     {"checkpoint", FuzzCheckpoint, CheckpointSeeds},
     {"config", FuzzConfig, ConfigSeeds},
     {"safetensors", FuzzSafetensors, SafetensorsSeeds}});

}  // namespace

absl::Span<const FuzzTarget> FuzzTargets() { return kTargets; }

}  // namespace tilewright
