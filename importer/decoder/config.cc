#include "importer/decoder/config.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "absl/strings/str_join.h"
#include "support/suggestion.h"
#include "support/text.h"

namespace tilewright::importer {
namespace {

constexpr int64_t kMaxWidth = 1 << 20;
constexpr int64_t kMaxHeadSize = 1 << 12;
constexpr int64_t kMaxLayers = 1024;
constexpr int64_t kMaxExperts = 1 << 14;  // In all layers together.

// Which layers have a sliding window, unless "layer_types" says.
enum class Windows : uint8_t { kNever, kAll, kEven, kLateIfAsked };

struct Family {
  DecoderConfig base;  // Zero key heads or head size follow from the heads.
  Windows windows = Windows::kNever;
  std::optional<int64_t> window;
  double theta = 1e4;
  bool reads_attention_bias = false;
  bool reads_mlp_bias = false;
  bool reads_layer_types = false;
  bool has_partial_rope = false;
  bool reads_softcaps = false;  // With an activation and a scale of their own.
};

const std::map<std::string, Family>& Families() {
  static const auto& families = *new std::map<std::string, Family>{
      {"llama",
       {.base = {.vocabulary = 32000,
                 .hidden = 4096,
                 .intermediate = 11008,
                 .layers = 32,
                 .heads = 32,
                 .trained_context = 2048,
                 .end_tokens = {2}},
        .reads_attention_bias = true,
        .reads_mlp_bias = true}},
      {"mistral",
       {.base = {.vocabulary = 32000,
                 .hidden = 4096,
                 .intermediate = 14336,
                 .layers = 32,
                 .heads = 32,
                 .key_heads = 8,
                 .trained_context = 131072,
                 .end_tokens = {2}},
        .windows = Windows::kAll,
        .window = 4096,
        .reads_layer_types = true}},
      {"mixtral",
       {.base = {.vocabulary = 32000,
                 .hidden = 4096,
                 .intermediate = 14336,
                 .layers = 32,
                 .heads = 32,
                 .key_heads = 8,
                 .trained_context = 131072,
                 .epsilon = 1e-5,
                 .experts = 8,
                 .experts_per_token = 2,
                 .end_tokens = {2}},
        .windows = Windows::kAll,
        .theta = 1e6}},
      {"qwen2",
       {.base = {.vocabulary = 151936,
                 .hidden = 4096,
                 .intermediate = 22016,
                 .layers = 32,
                 .heads = 32,
                 .key_heads = 32,
                 .trained_context = 32768,
                 .has_qkv_bias = true},
        .windows = Windows::kLateIfAsked,
        .window = 4096,
        .reads_layer_types = true}},
      {"qwen3",
       {.base = {.vocabulary = 151936,
                 .hidden = 4096,
                 .intermediate = 22016,
                 .layers = 32,
                 .heads = 32,
                 .key_heads = 32,
                 .head_size = 128,
                 .trained_context = 32768,
                 .norms_heads = true},
        .windows = Windows::kLateIfAsked,
        .window = 4096,
        .reads_attention_bias = true,
        .reads_layer_types = true}},
      {"phi3",
       {.base = {.vocabulary = 32064,
                 .hidden = 3072,
                 .intermediate = 8192,
                 .layers = 32,
                 .heads = 32,
                 .trained_context = 4096,
                 .epsilon = 1e-5,
                 .is_fused = true,
                 .end_tokens = {32000}},
        .windows = Windows::kAll,
        .has_partial_rope = true}},
      {"gemma2",
       {.base = {.vocabulary = 256000,
                 .hidden = 2304,
                 .intermediate = 9216,
                 .layers = 26,
                 .heads = 8,
                 .key_heads = 4,
                 .head_size = 256,
                 .trained_context = 8192,
                 .activation = Activation::kTanhGelu,
                 .is_tied = true,
                 .has_outer_norms = true,
                 .attention_softcap = 50,
                 .logit_softcap = 30,
                 .end_tokens = {1}},
        .windows = Windows::kEven,
        .window = 4096,
        .reads_attention_bias = true,
        .reads_layer_types = true,
        .reads_softcaps = true}},
  };
  return families;
}

// Fields about training, sampling, other tasks, or the tool that saved the
// file.
bool IsHarmless(const std::string& key) {
  static constexpr auto kGlobs =
      std::to_array<const char*>({"_*",
                                  "*_token_id",
                                  "*_token_ids",
                                  "*dropout",
                                  "*_pdrop",
                                  "*_penalty",
                                  "*_version",
                                  "*_implementation",
                                  "*ngram_size",
                                  "*suppress_tokens",
                                  "output_*",
                                  "return_dict*",
                                  "router_aux_loss_coef",
                                  "router_jitter_noise",
                                  "unsloth_*",
                                  "use_flash_att*",
                                  "architectures",
                                  "auto_map",
                                  "bad_words_ids",
                                  "chunk_size_feed_forward",
                                  "do_sample",
                                  "early_stopping",
                                  "finetuning_task",
                                  "full_attn_mod",
                                  "gradient_checkpointing",
                                  "id2label",
                                  "initializer_range",
                                  "interpolate_factor",
                                  "is_decoder",
                                  "is_llama_config",
                                  "keys_to_ignore_at_inference",
                                  "label2id",
                                  "max_length",
                                  "max_new_tokens",
                                  "max_sequence_length",
                                  "min_length",
                                  "num_beam*",
                                  "num_labels",
                                  "num_return_sequences",
                                  "prefix",
                                  "pretraining_tp",
                                  "problem_type",
                                  "seq_length",
                                  "sliding_window_size",
                                  "task_specific_params",
                                  "temperature",
                                  "tokenizer_*",
                                  "top_k",
                                  "top_p",
                                  "torchscript",
                                  "transformers.js_config",
                                  "typical_p",
                                  "use_bfloat16",
                                  "use_cache"});
  return std::ranges::any_of(
      kGlobs, [&](const char* glob) { return MatchesGlob(glob, key); });
}

bool IsOff(const JsonObject::Json& value) {
  return (value.has_bool_value() && !value.bool_value()) ||
         (value.has_struct_value() && value.struct_value().fields().empty()) ||
         (value.has_list_value() && value.list_value().values().empty());
}

class ConfigReader {
 public:
  ConfigReader(JsonObject& json, const std::string& type, const Family& family)
      : json_(json), type_(type), family_(family), config_(family.base) {}

  absl::StatusOr<DecoderConfig> Read() && {
    ReadSizes();
    ABSL_RETURN_IF_ERROR(json_.status());
    ReadArithmetic();
    ReadWindows();
    config_.rope = ReadRope(json_, {config_.head_size, config_.trained_context,
                                    family_.theta, family_.has_partial_rope});
    ReadSavedType();
    if (json_.IsNull("eos_token_id") || json_.Find("eos_token_id") != nullptr)
      config_.end_tokens = EndTokensIn(json_);
    CheckTheRest();
    ABSL_RETURN_IF_ERROR(json_.status());
    return std::move(config_);
  }

 private:
  void Size(const std::string& key, int64_t& size, int64_t most = kMaxWidth) {
    size = json_.Count(key, 1, most).value_or(size);
  }

  void ReadSizes() {
    DecoderConfig& c = config_;
    Size("vocab_size", c.vocabulary, 4 * kMaxWidth);
    Size("hidden_size", c.hidden);
    Size("intermediate_size", c.intermediate);
    Size("num_hidden_layers", c.layers, kMaxLayers);
    Size("num_attention_heads", c.heads, kMaxHeadSize);
    Size("max_position_embeddings", c.trained_context, JsonObject::kMaxCount);
    if (c.key_heads == 0 || json_.IsNull("num_key_value_heads"))
      c.key_heads = c.heads;
    Size("num_key_value_heads", c.key_heads);
    if (c.heads % c.key_heads != 0)
      json_.Fail("num_key_value_heads",
                 absl::StrCat("is ", c.key_heads,
                              ", which doesn't divide num_attention_heads, ",
                              c.heads));
    Size("head_dim", c.head_size, kMaxHeadSize);
    if (c.head_size == 0) {
      c.head_size = c.hidden / c.heads;
      if (c.hidden % c.heads != 0 || c.head_size > kMaxHeadSize)
        json_.Fail(
            "hidden_size",
            absl::StrCat("is ", c.hidden, ", which num_attention_heads, ",
                         c.heads, ", doesn't divide into heads of at most ",
                         kMaxHeadSize));
    }
    if (c.experts == 0) return;
    Size("num_local_experts", c.experts, kMaxExperts / c.layers);
    Size("num_experts_per_tok", c.experts_per_token);
    if (c.experts_per_token > c.experts)
      json_.Fail("num_experts_per_tok",
                 absl::StrCat("is ", c.experts_per_token,
                              ", but num_local_experts is ", c.experts));
  }

  void ReadActivation(const std::string& key) {
    const std::map<std::string, Activation> known = {
        {"silu", Activation::kSilu},
        {"swish", Activation::kSilu},
        {"gelu", Activation::kGelu},
        {"gelu_new", Activation::kTanhGelu},
        {"gelu_pytorch_tanh", Activation::kTanhGelu},
        {"relu", Activation::kRelu}};
    const std::optional<std::string> name = json_.Text(key);
    if (!name) return;
    if (!known.contains(*name))
      return json_.Fail(key, absl::StrCat("is ", Quoted(*name),
                                          ". Supported: silu, swish, gelu, "
                                          "gelu_new, gelu_pytorch_tanh, relu"));
    config_.activation = known.at(*name);
  }

  // A null turns it off, whereas an absent one has its default.
  void ReadSoftcap(const std::string& key, std::optional<double>& cap) {
    if (const std::optional<double> given = json_.Positive(key);
        given || json_.IsNull(key))
      cap = given;
  }

  void ReadArithmetic() {
    DecoderConfig& c = config_;
    c.epsilon = json_.Positive("rms_norm_eps").value_or(c.epsilon);
    c.is_tied = json_.Flag("tie_word_embeddings").value_or(c.is_tied);
    if (family_.reads_attention_bias)
      c.has_qkv_bias = c.has_output_bias =
          json_.Flag("attention_bias").value_or(false);
    if (family_.reads_mlp_bias)
      c.has_mlp_bias = json_.Flag("mlp_bias").value_or(false);
    if (!json_.Flag("is_causal").value_or(true))
      json_.Fail("is_causal", "is false, but a decoder is causal");
    c.attention_scale = 1 / std::sqrt(c.head_size);
    if (!family_.reads_softcaps) return ReadActivation("hidden_act");
    json_.Find("hidden_act");  // This type goes by the next alone.
    ReadActivation("hidden_activation");
    c.attention_scale =
        1 /
        std::sqrt(json_.Positive("query_pre_attn_scalar")
                      .value_or(static_cast<double>(family_.base.head_size)));
    ReadSoftcap("attn_logit_softcapping", c.attention_softcap);
    ReadSoftcap("final_logit_softcapping", c.logit_softcap);
  }

  void ReadWindows() {
    config_.windows.resize(config_.layers);
    if (family_.windows == Windows::kNever) return;
    std::optional<int64_t> window = json_.Count("sliding_window");
    if (!window && !json_.IsNull("sliding_window")) window = family_.window;
    int64_t first = 0;
    if (family_.windows == Windows::kLateIfAsked) {
      first = json_.Count("max_window_layers", 0).value_or(28);
      if (!json_.Flag("use_sliding_window").value_or(false)) window.reset();
    }
    for (int64_t i = first; i < config_.layers;
         i += family_.windows == Windows::kEven ? 2 : 1)
      config_.windows[i] = window;
    if (family_.reads_layer_types) ReadLayerTypes(window);
  }

  void ReadLayerTypes(std::optional<int64_t> window) {
    const std::string key = "layer_types";
    if (json_.Find(key) == nullptr) return;
    const std::vector<std::string> kinds = json_.Texts(key);
    if (std::ssize(kinds) != config_.layers)
      return json_.Fail(key, absl::StrCat("lists ", kinds.size(),
                                          " layers, but num_hidden_layers is ",
                                          config_.layers));
    for (size_t i = 0; i < kinds.size(); ++i) {
      const bool slides = kinds[i] == "sliding_attention";
      if (slides && !window)
        json_.Fail(
            key,
            "has \"sliding_attention\", but the model has no sliding window");
      if (!slides && kinds[i] != "full_attention")
        json_.Fail(key, absl::StrCat(
                            "has ", Quoted(kinds[i]),
                            ". Supported: full_attention, sliding_attention"));
      config_.windows[i] = slides ? window : std::nullopt;
    }
  }

  void ReadSavedType() {
    for (const char* key : {"torch_dtype", "dtype"}) {
      const std::optional<std::string> name = json_.Text(key);
      if (!name || name == "auto") continue;
      config_.saved_type = name->ends_with("bfloat16")  ? DType::kBF16
                           : name->ends_with("float16") ? DType::kF16
                                                        : DType::kF32;
    }
  }

  // A text is most often a note. Anything else may well change the arithmetic.
  void CheckTheRest() {
    for (const std::string& key : json_.Unread()) {
      const JsonObject::Json& value = *json_.Find(key);
      if (IsHarmless(key) || IsOff(value)) continue;
      const std::string problem =
          absl::StrCat("is not understood for the model type ", type_);
      if (value.has_string_value()) {
        config_.warnings.push_back(absl::StrCat(
            "the config's ", Quoted(key), " ", problem, ", and is left out"));
      } else {
        json_.Fail(
            key,
            problem + ", and may change the results. If it doesn't, remove it");
      }
    }
  }

  JsonObject& json_;
  const std::string& type_;
  const Family& family_;
  DecoderConfig config_;
};

}  // namespace

std::vector<int64_t> EndTokensIn(JsonObject& json) {
  const JsonObject::Json* value = json.Find("eos_token_id");
  return value != nullptr && value->number_value() < 0
             ? std::vector<int64_t>()
             : json.Counts("eos_token_id");
}

absl::StatusOr<DecoderConfig> ReadConfig(JsonObject json) {
  const std::optional<std::string> type = json.Text("model_type");
  const auto family = Families().find(type.value_or(""));
  if (family != Families().end())
    return ConfigReader(json, family->first, family->second).Read();
  auto name = [](std::string* out, const auto& one) { *out += one.first; };
  json.Fail("model_type",
            absl::StrCat("is ", type ? Quoted(*type) : "missing",
                         ". Supported: ", absl::StrJoin(Families(), ", ", name),
                         ". Export any other decoder to ONNX"));
  return json.status();
}

}  // namespace tilewright::importer
