// The importer's entry point: loads and checks an ONNX model, and translates it
// to IR. IR shapes are static, so a model with data-dependent shapes is cut
// into segments, each imported once the shapes of its inputs are known.

#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "importer/part_names.h"  // IWYU pragma: export
#include "ir/graph.h"
#include "support/status.h"

namespace tilewright {

struct Dimension {
  std::optional<int64_t> size;  // None where it is dynamic.
  std::string name;             // A dynamic one's symbol, such as "batch".
};

// An input or an output, as the model declares it.
struct Declaration {
  std::string name;
  DType dtype = DType::kF32;
  std::optional<std::vector<Dimension>> shape;  // None for an unknown rank.
  // A sequence has that type and shape in each element. Feeds and results hold
  // it, and an optional that is empty, as importer/part_names.h describes.
  bool is_sequence = false;
  bool is_optional = false;
  // False for an output whose type is neither declared nor can be worked out.
  bool has_type = true;
  // For an output of text: the tensor holds i64 positions in this list.
  std::optional<std::vector<std::string>> labels;
  // For the output of a ZipMap: each row of the tensor is a map with these
  // keys.
  std::optional<std::variant<std::vector<int64_t>, std::vector<std::string>>>
      keys;

  bool is_plain() const {
    return !is_sequence && !is_optional && !labels && !keys;
  }
};

// What is known of a tensor when a segment is imported.
struct Binding {
  TensorType type;
  std::optional<Tensor> value;
};
using Bindings = std::map<std::string, Binding, std::less<>>;

// Binds the key that the random ops of a segment draw from. Each seed, run and
// segment has its own.
void BindRandomKey(uint64_t seed, uint64_t run, int segment,
                   Bindings& bindings);

struct ImportedSegment {
  // Its inputs and outputs go by the model's tensor names. The outputs are what
  // later segments read, and the model's outputs that this segment makes.
  Graph graph;
  // The bound tensors whose values decided a shape. The graph is valid only for
  // those values.
  std::vector<std::string> specialised_on;
  // The nodes that the import computed from those values, each with the reason.
  // Arithmetic on a few integers doesn't count.
  std::map<std::string, std::string> host_nodes;
  // Set if a node's shape depends on what this segment computes. The other
  // fields are then empty: call Model::Cut at that node, and import again.
  std::optional<int> cut_before;
};

// What loading a model does with the weights that are in files beside it.
enum class ExternalWeights : uint8_t {
  kRead,
  // Leaves them there until something needs them, and lets them be missing. It
  // is meant for estimates, which need few of them.
  kLeave,
};

// Cheap to copy, and safe to share between threads.
class Model {
 public:
  // External data is read from the file's folder.
  static absl::StatusOr<Model> Load(const std::filesystem::path& path);
  static absl::StatusOr<Model> FromBytes(std::string_view bytes);
  static absl::StatusOr<Model> Open(const std::filesystem::path& path,
                                    ExternalWeights external);
  static absl::StatusOr<Model> OpenBytes(std::string_view bytes,
                                         ExternalWeights external);
  // For each tensor of external data that was not found, the reason.
  const std::vector<absl::Status>& missing() const;

  // The same model with these inputs turned into initializers.
  Model WithWeights(const std::map<std::string, Parameter>& weights) const;

  // A placeholder for a model that is compiled already. It has one segment,
  // which can't be imported.
  static Model WithoutGraph(std::vector<Declaration> inputs,
                            std::vector<Declaration> outputs,
                            const std::filesystem::path& file);
  bool has_graph() const;

  // The absolute path of its file, if it has one, and then of its external
  // data.
  const std::vector<std::filesystem::path>& files() const;

  // The names of its nodes, and of its weights: the initializers, and the nodes
  // that stand for one. Those in subgraphs count too.
  std::vector<std::string> NodeNames() const;
  std::vector<std::string> WeightNames() const;
  // By node, the module that PyTorch's exporter says it came from, if it does.
  std::map<std::string, std::string> ModulesOfNodes() const;

  // The inputs that must be fed.
  const std::vector<Declaration>& inputs() const;
  // The inputs that have an initializer, and may be fed.
  const std::vector<Declaration>& optional_inputs() const;
  const std::vector<Declaration>& outputs() const;

  // Shapes in a graph are static, so a node whose output shape depends on the
  // data is a segment of its own, between segments of the other nodes. Most
  // models are one segment, and every model has at least one.
  int segment_count() const;
  // The model inputs, optional ones too, and outputs of earlier segments that a
  // segment may read.
  const std::vector<std::string>& SegmentInputs(int segment) const;
  // Returns the `bindings` for SegmentInputs(segment) and the random key.
  Bindings ReadBy(int segment, const Bindings& bindings) const;
  // `bindings` has all that the segment reads, except optional inputs that keep
  // their defaults. A value is used only where it decides a shape.
  absl::StatusOr<ImportedSegment> Import(int segment,
                                         const Bindings& bindings) const;
  // The same model with several segments in place of this one. Only an import
  // can tell where to cut: an If needs it only if its branches differ in shape.
  Model Cut(int segment, int cut_before) const;

 private:
  friend class TrainableModel;
  struct Contents;
  explicit Model(std::shared_ptr<const Contents> contents);

  std::shared_ptr<const Contents> contents_;
};

}  // namespace tilewright
