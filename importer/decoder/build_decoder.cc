#include "importer/decoder/build_decoder.h"

#include <cmath>

#include "importer/ops/formulas.h"
#include "ir/compose.h"
#include "support/interrupt.h"

namespace tilewright::importer {
namespace {

constexpr DType kF32 = DType::kF32;

// A linear layer: its module, and where its matrix [out, in] is stored.
struct Linear {
  std::string module;
  WeightPart weight;
  bool has_bias = false;
};

Linear Plain(const std::string& module, int64_t out, int64_t in,
             bool has_bias = false) {
  return {module, {module + ".weight", {out, in}, {out, in}}, has_bias};
}

// Some rows of a fused matrix, as a layer of their own.
Linear RowsOf(Linear fused, const std::string& module, int64_t first,
              int64_t count) {
  fused.module = module;
  fused.weight.shape[0] = count;
  fused.weight.first += first * fused.weight.shape[1];
  return fused;
}

struct Mlp {
  Linear gate;
  Linear up;
  Linear down;
};

// Activations are [1, rows, channels], with a row for each token of each
// sequence.
class DecoderBuilder {
 public:
  DecoderBuilder(const DecoderConfig& config, const RunShape& run,
                 WeightSource weights)
      : config_(config),
        run_(run),
        rows_(run.sequences * run.tokens),
        weights_(weights),
        in_(builder_, run) {}

  absl::StatusOr<Graph> Build() && {
    MakeRotations();
    const Linear table =
        Plain("model.embed_tokens", config_.vocabulary, config_.hidden);
    builder_.set_origin({table.module, "Embedding"});
    const Value embeddings = Weight(builder_, table.weight);
    Value x = Take(embeddings, Reshape(in_.ids, {1, rows_}), 0);
    if (config_.has_outer_norms) x = x * std::sqrt(config_.hidden);
    for (int64_t i = 0; i < config_.layers && builder_.ok(); ++i) {
      ABSL_RETURN_IF_ERROR(CheckInterrupt());
      x = Layer(i, x);
    }
    x = Norm("model.norm", x);
    const Linear head = Plain("lm_head", config_.vocabulary, config_.hidden);
    builder_.set_origin({head.module, "Linear"});
    Value logits = config_.is_tied ? Matmul(x, MoveAxis(embeddings, 0, 1))
                                   : Project(head, x);
    if (const std::optional<double> cap = config_.logit_softcap)
      logits = Tanh(logits / *cap) * *cap;
    builder_.AddOutput("logits", logits);
    return builder_.Finish();
  }

 private:
  Value Weight(Builder& builder, const WeightPart& part) const {
    const absl::StatusOr<Parameter> value = weights_.get(part);
    return value.ok() ? Cast(builder.Constant(*value), kF32)
                      : builder.Fail(value.status());
  }

  Value Vector(Builder& builder, const std::string& name, int64_t size) const {
    return Weight(builder, {name, {size}, {size}});
  }

  Value Project(const Linear& layer, Value x) const {
    Builder& builder = x.builder();
    builder.set_origin({layer.module, "Linear"});
    const Value y = Matmul(x, MoveAxis(Weight(builder, layer.weight), 0, 1));
    return layer.has_bias ? y + Vector(builder, layer.module + ".bias",
                                       layer.weight.shape[0])
                          : y;
  }

  Value Norm(const std::string& module, Value x) {
    builder_.set_origin({module, "RMSNorm"});
    const Value scale = Vector(builder_, module + ".weight", x.dim(-1));
    return x * (1 / Sqrt(Mean(x * x, {-1}) + config_.epsilon)) *
           (config_.has_outer_norms ? scale + 1 : scale);
  }

  Value Layer(int64_t index, Value x) {
    const std::string prefix = absl::StrCat("model.layers.", index, ".");
    const bool outer = config_.has_outer_norms;
    Value y = Attention(prefix + "self_attn", config_.windows[index],
                        Norm(prefix + "input_layernorm", x));
    x = x + (outer ? Norm(prefix + "post_attention_layernorm", y) : y);
    y = Norm(prefix + (outer ? "pre_feedforward_layernorm"
                             : "post_attention_layernorm"),
             x);
    if (config_.experts > 0) return AddExperts(prefix, y, x);
    y = Feed(DenseMlp(prefix + "mlp."), y);
    return x + (outer ? Norm(prefix + "post_feedforward_layernorm", y) : y);
  }

  // Both are [sequences, tokens, 1, 2, pairs]. The first half of the sines is
  // negated.
  void MakeRotations() {
    const Rope& rope = config_.rope;
    builder_.set_origin({"model.rotary_emb", "RotaryEmbedding"});
    Value frequencies = importer::Vector(builder_, kF32, rope.frequencies);
    if (rope.short_length && run_.context > *rope.short_length) {
      frequencies = Select(
          AlignAt(Less(static_cast<double>(*rope.short_length), in_.lengths), 0,
                  5),
          importer::Vector(builder_, kF32, rope.long_frequencies), frequencies);
    }
    const Value positions = AlignAt(in_.starts, 0, 5) +
                            Iota(builder_, {1, run_.tokens, 1, 1, 1}, 1);
    const Value angles = Cast(positions, kF32) * frequencies;
    cosines_ = Apply(Fn::kCos, {angles}) * rope.magnitude;
    sines_ = Apply(Fn::kSin, {angles}) *
             Reshape(importer::Vector(builder_, kF32,
                                      {-rope.magnitude, rope.magnitude}),
                     {2, 1});
  }

  Value Rotate(Value x) const {
    const int64_t pairs = std::ssize(config_.rope.frequencies);
    const Value turned = Slice(x, 3, 0, 2 * pairs);
    const Value halves =
        Reshape(turned, {run_.sequences, run_.tokens, x.dim(2), 2, pairs});
    const Value y = Reshape(halves * cosines_ + Reverse(halves, {3}) * sines_,
                            turned.shape());
    const int64_t rest = config_.head_size - 2 * pairs;
    return rest == 0 ? y : Concat({y, Slice(x, 3, 2 * pairs, rest)}, 3);
  }

  Value Attention(const std::string& module, std::optional<int64_t> window,
                  Value x) {
    const DecoderConfig& c = config_;
    const Linear fused =
        Plain(module + ".qkv_proj", (c.heads + 2 * c.key_heads) * c.head_size,
              c.hidden);
    Values operands;
    int64_t row = 0;
    for (const std::string letter : {"q", "k", "v"}) {
      const int64_t heads = letter == "q" ? c.heads : c.key_heads;
      const int64_t size = heads * c.head_size;
      const Linear layer =
          c.is_fused ? RowsOf(fused, absl::StrCat(fused.module, ".", letter),
                              row, size)
                     : Plain(absl::StrCat(module, ".", letter, "_proj"), size,
                             c.hidden, c.has_qkv_bias);
      row += size;
      Value y = Reshape(Project(layer, x),
                        {run_.sequences, run_.tokens, heads, c.head_size});
      if (letter != "v") {
        if (c.norms_heads)
          y = Norm(absl::StrCat(module, ".", letter, "_norm"), y);
        builder_.set_origin(
            {absl::StrCat(module, ".", letter, "_rotary"), "RotaryEmbedding"});
        y = Rotate(y);
      }
      operands.push_back(y);
    }
    operands.insert(operands.end(), {in_.starts, in_.slot});
    op::Attend attend{.cache = module,
                      .scale = Scalar::FromDouble(kF32, c.attention_scale)};
    if (c.attention_softcap)
      attend.softcap = Scalar::FromDouble(kF32, *c.attention_softcap);
    if (window && *window < run_.context) attend.window = window;
    builder_.set_origin({module, "Attention"});
    const int64_t width = c.heads * c.head_size;
    return Project(
        Plain(module + ".o_proj", c.hidden, width, c.has_output_bias),
        Reshape(builder_.Add(attend, operands), {1, rows_, width}));
  }

  Mlp Unfused(const Linear& both, Linear down) const {
    const int64_t size = config_.intermediate;
    return {RowsOf(both, both.module + ".gate", 0, size),
            RowsOf(both, both.module + ".up", size, size), std::move(down)};
  }

  Mlp DenseMlp(const std::string& prefix) const {
    const DecoderConfig& c = config_;
    const Linear down =
        Plain(prefix + "down_proj", c.hidden, c.intermediate, c.has_mlp_bias);
    if (c.is_fused)
      return Unfused(
          Plain(prefix + "gate_up_proj", 2 * c.intermediate, c.hidden), down);
    return {
        Plain(prefix + "gate_proj", c.intermediate, c.hidden, c.has_mlp_bias),
        Plain(prefix + "up_proj", c.intermediate, c.hidden, c.has_mlp_bias),
        down};
  }

  // `all` is the module of the layer's experts.
  Mlp ExpertMlp(const std::string& all, int64_t expert) const {
    const DecoderConfig& c = config_;
    const std::string own = absl::StrCat(all, ".", expert, ".");
    if (!weights_.stacks_experts) {
      return {Plain(own + "w1", c.intermediate, c.hidden),
              Plain(own + "w3", c.intermediate, c.hidden),
              Plain(own + "w2", c.hidden, c.intermediate)};
    }
    auto stacked = [&](const std::string& name, int64_t out, int64_t in) {
      return Linear{own + name,
                    {absl::StrCat(all, ".", name),
                     {c.experts, out, in},
                     {out, in},
                     expert * out * in}};
    };
    return Unfused(stacked("gate_up_proj", 2 * c.intermediate, c.hidden),
                   stacked("down_proj", c.hidden, c.intermediate));
  }

  Value Activate(Value x) const {
    if (config_.activation == Activation::kSilu) return x * Sigmoid(x);
    if (config_.activation == Activation::kRelu) return Max(x, 0);
    return Gelu(x, config_.activation == Activation::kTanhGelu);
  }

  Value Feed(const Mlp& mlp, Value x) const {
    const Value gate = Activate(Project(mlp.gate, x));
    const Value up = Project(mlp.up, x);
    return Project(mlp.down, gate * up);
  }

  // Each token's weight for each expert: a softmax over its best few, and zero
  // for the rest. Of equal scores, the earlier expert's is the better.
  Value Route(const std::string& router, Value x) {
    const int64_t count = config_.experts;
    const Value scores = Project(Plain(router, count, config_.hidden), x);
    builder_.set_origin({router, "TopK"});
    const Value own = Unsqueeze(scores, 3);
    const Value other = Unsqueeze(scores, 2);
    const Value is_earlier =
        Less(Iota(builder_, {count}, 0), Iota(builder_, {count, 1}, 0));
    const Value is_better = Less(own, other) | (Equal(own, other) & is_earlier);
    const Value rank = Reshape(
        Reduce(Fn::kAdd, Cast(is_better, DType::kI32), {3}), scores.shape());
    return Softmax(
        Select(Less(rank, static_cast<double>(config_.experts_per_token)),
               scores, Like(scores, -INFINITY)),
        2);
  }

  // An expert runs, on all rows, only if some token is routed to it.
  Value AddExperts(const std::string& prefix, Value x, Value sum) {
    const std::string block =
        prefix + (weights_.stacks_experts ? "mlp" : "block_sparse_moe");
    const Value shares = Route(block + ".gate", x);
    const Value is_used = Less(0, Reduce(Fn::kMax, shares, {1}));
    for (int64_t expert = 0; expert < config_.experts && builder_.ok();
         ++expert) {
      builder_.set_origin({absl::StrCat(block, ".experts.", expert), "Expert",
                           OpRole::kExpert});
      const Values operands = {Reshape(Slice(is_used, 2, expert, 1), {}), sum,
                               x, Slice(shares, 2, expert, 1)};
      auto branch = [&](bool runs) {
        Builder body;
        body.set_origin({builder_.origin().node, "Expert"});
        Values in;
        for (const Value operand : absl::MakeSpan(operands).subspan(1))
          in.push_back(body.Input("", operand.type()));
        body.AddOutput(
            "",
            runs ? in[0] + Feed(ExpertMlp(block + ".experts", expert), in[1]) *
                               in[2]
                 : in[0]);
        absl::StatusOr<Graph> graph = body.Finish();
        if (!graph.ok()) builder_.Fail(graph.status());
        return std::make_shared<Graph>(std::move(graph).value_or(Graph()));
      };
      sum = builder_.Add(op::If{branch(true), branch(false)}, operands);
    }
    return sum;
  }

  const DecoderConfig& config_;
  const RunShape run_;
  const int64_t rows_;
  const WeightSource weights_;
  Builder builder_;
  const DecoderInputs in_;
  Value cosines_;
  Value sines_;
};

}  // namespace

absl::StatusOr<Graph> BuildDecoder(const DecoderConfig& config,
                                   const RunShape& run, WeightSource weights) {
  if (const std::optional<int64_t> longest = config.rope.longest;
      longest && run.context > *longest) {
    return Unsupported(
        "the rope_type \"dynamic\" is supported up to "
        "max_position_embeddings, ",
        *longest, ", but the context is ", run.context);
  }
  return DecoderBuilder(config, run, weights).Build();
}

}  // namespace tilewright::importer
