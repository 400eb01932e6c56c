#include "fuzz/seeds.h"

#include <filesystem>
#include <set>

#include "backend/timing/package_profile.h"
#include "compiler/compiler.h"
#include "importer/testing.h"
#include "ir/printer.h"
#include "runtime/store/executable_file.h"
#include "runtime/tensor_file/npy.h"
#include "runtime/tests/random_networks.h"
#include "support/files.h"

namespace tilewright {
namespace {

constexpr uint32_t kNetworks = 60;
constexpr size_t kMaxSeedBytes = 16 << 10;

std::vector<std::string> FilesIn(const std::filesystem::path& folder) {
  std::set<std::string> files;
  for (const auto& entry : std::filesystem::directory_iterator(folder))
    files.insert(ReadFile(entry).value());
  return {files.begin(), files.end()};
}

}  // namespace

std::vector<std::string> ModelSeeds() {
  return {
      importer::ModelBytes(R"(g (float[1,2,4,4] x) => (float[1,2] y)
      <float[2,2,1,2] w = {1,2,3,4,5,6,7,8}, int64[2] s = {1,-1}> {
        c = Conv<pads=[1,0,0,1], strides=[2,1]>(x, w)  r = Relu(c)
        p = MaxPool<kernel_shape=[3,4]>(r)  f = Reshape(p, s)  y = Softmax(f) })"),
      importer::ModelBytes(
          R"(g (float[n,3] x, bool go) => (float[n,3] y) <int64 trips = {3}> {
        y = Loop(trips, go, x) <body = b (int64 i, bool c, float[n,3] a) => (bool d, float[n,3] z) {
          d = Identity(c)
          z = If(c) <then_branch = t () => (float[n,3] u) { u = Add(a, x) },
                     else_branch = e () => (float[n,3] v) { v = Neg(a) }> }> })"),
      importer::ModelBytes(R"(g (int64[5] i, float[4,3] t) => (float[?,?,3] y) {
        n = NonZero(i)  k = Mod(n, n)  y = Gather(t, k) })")};
}

std::vector<std::string> IrSeeds() {
  std::vector<std::string> seeds;
  for (uint32_t seed = 0; seed < kNetworks; ++seed) {
    RandomGraph g(seed);
    std::string text = ToText(RandomNetwork(g));
    if (text.size() <= kMaxSeedBytes) seeds.push_back(std::move(text));
  }
  return seeds;
}

std::vector<std::string> TensorSeeds() {
  std::vector<std::string> seeds = FilesIn("runtime/tensor_file/testdata");
  for (const DType type : {DType::kBool, DType::kF16, DType::kI64})
    seeds.push_back(FormatNpy(Tensor({type, {2, 3}})));
  seeds.emplace_back("\x08\x02\x10\x02\x4a\x02\x07\x09");  // ONNX's u8[2].
  return seeds;
}

std::vector<std::string> ExecutableSeeds() {
  std::vector<std::string> seeds;
  for (uint32_t seed = 0; seed < kNetworks; ++seed) {
    RandomGraph g(seed);
    const Graph graph = RandomNetwork(g);
    Compiler compiler({.target = TestTarget(3, 48 << 10),
                       .chips = 1 + seed % 2,
                       .threads = 1});
    absl::StatusOr<Package> package = compiler.Compile({graph});
    if (!package.ok() || !ProfileOf(*package).fits()) continue;
    ExecutableFile file{.package = *std::move(package)};
    for (const ValueId input : graph.inputs())
      file.inputs.emplace_back(graph.input_name(input), graph.type(input));
    for (const auto& [name, value] : graph.outputs())
      file.outputs.emplace_back(name, graph.type(value));
    file.operands = file.inputs;
    file.results = file.outputs;
    std::string bytes = file.Serialize().value();
    if (bytes.size() <= kMaxSeedBytes) seeds.push_back(std::move(bytes));
  }
  return seeds;
}

std::vector<std::string> CheckpointSeeds() {
  return FilesIn("runtime/checkpoint/testdata");
}

std::vector<std::string> ConfigSeeds() {
  std::vector<std::string> seeds;
  for (
      const char* own :
      {R"("llama", "mlp_bias": true, "rope_scaling": {"rope_type": "llama3", "factor": 8, "low_freq_factor": 1, "high_freq_factor": 4})",
       R"("qwen3", "head_dim": 4, "rope_parameters": {"type": "yarn", "factor": 2, "beta_fast": 9}, "use_sliding_window": true, "layer_types": ["sliding_attention", "full_attention"])",
       R"("phi3", "partial_rotary_factor": 0.5, "original_max_position_embeddings": 4, "rope_scaling": {"type": "su", "long_factor": [2], "short_factor": [1]})",
       R"("gemma2", "head_dim": 6, "sliding_window": 3, "attn_logit_softcapping": 5, "eos_token_id": [1, 2])",
       R"("mixtral", "num_local_experts": 3, "num_experts_per_tok": 2, "torch_dtype": "float16")"}) {
    seeds.push_back(absl::StrCat(
        R"({"vocab_size": 9, "hidden_size": 8, "intermediate_size": 6, "num_hidden_layers": 2,
        "num_attention_heads": 2, "num_key_value_heads": 1, "model_type": )",
        own, "}"));
  }
  return seeds;
}

std::vector<std::string> SafetensorsSeeds() {
  auto file = [](std::string_view header, size_t data_bytes) {
    const uint64_t length = header.size();
    return absl::StrCat(std::string_view(reinterpret_cast<const char*>(&length),
                                         sizeof(length)),
                        header, std::string(data_bytes, 'x'));
  };
  return {
      file(
          R"({"__metadata__": {"format": "pt"}, "a": {"dtype": "BF16", "shape": [2, 3], "data_offsets": [4, 16]},
                   "b": {"dtype": "F32", "shape": [], "data_offsets": [0, 4]}})",
          16),
      file(
          R"({"c": {"dtype": "I8", "shape": [0, 7], "data_offsets": [0, 0]}}  )",
          0)};
}

}  // namespace tilewright
