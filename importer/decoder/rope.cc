#include "importer/decoder/rope.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "support/text.h"

namespace tilewright::importer {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;
constexpr int64_t kOriginalContextOfPartial = 4096;

class RopeReader {
 public:
  RopeReader(JsonObject& config, const RopeDefaults& defaults)
      : config_(config), defaults_(defaults), own_(OwnFields(config)) {}

  Rope Read() && {
    theta_ = Shared("rope_theta").value_or(defaults_.theta);
    const double share = Shared("partial_rotary_factor").value_or(1);
    const auto channels = static_cast<int64_t>(
        static_cast<double>(defaults_.head_size) * std::min(share, 1.0));
    if (share > 1 || (share < 1 && !defaults_.is_partial))
      config_.Fail(
          "partial_rotary_factor",
          absl::StrCat("is ", share, ", which this model type doesn't take"));
    if (channels == 0 || channels % 2 != 0)
      config_.Fail("head_dim",
                   absl::StrCat("leaves ", channels,
                                " channels to rotate, but they turn in pairs"));
    for (int64_t i = 0; i < channels; i += 2)
      rope_.frequencies.push_back(std::pow(
          theta_, -static_cast<double>(i) / static_cast<double>(channels)));
    ReadOriginalContext();
    Scale();
    for (const std::string& key : own_.Unread())
      own_.Fail(key, "is not understood");
    return std::move(rope_);
  }

 private:
  // "rope_scaling" is the older name, and wins.
  static JsonObject OwnFields(JsonObject& config) {
    JsonObject newer = config.Object("rope_parameters");
    JsonObject older = config.Object("rope_scaling");
    return older.Unread().empty() ? newer : older;
  }

  std::optional<double> Shared(const std::string& key) {
    const std::optional<double> outer = config_.Positive(key);
    const std::optional<double> inner = own_.Positive(key);
    return inner ? inner : outer;
  }

  double Needed(const std::string& key) {
    const std::optional<double> value = own_.Positive(key);
    if (!value) own_.Fail(key, "is missing");
    return value.value_or(1);
  }

  void ReadOriginalContext() {
    const std::string key = "original_max_position_embeddings";
    const int64_t inner = own_.Count(key).value_or(defaults_.trained_context);
    original_ = static_cast<double>(config_.Count(key).value_or(
        defaults_.is_partial ? kOriginalContextOfPartial : inner));
  }

  double Stretch() {
    return own_.Positive("factor").value_or(
        static_cast<double>(defaults_.trained_context) / original_);
  }

  // Slows each pair by `factor`, to the degree from 0 to 1 that `degree` gives.
  template <typename Degree>
  void Slow(double factor, Degree degree) {
    for (double pair = 0; double& frequency : rope_.frequencies)
      frequency = std::lerp(frequency, frequency / factor,
                            std::clamp(degree(pair++, frequency), 0.0, 1.0));
  }

  void Scale() {
    const std::string old_name = own_.Text("type").value_or("default");
    const std::string kind = own_.Text("rope_type").value_or(old_name);
    if (kind == "longrope" ||
        (defaults_.is_partial && (kind == "su" || kind == "yarn"))) {
      Longrope();
    } else if (kind == "linear") {
      Slow(Needed("factor"), [](double, double) { return 1.0; });
    } else if (kind == "dynamic") {
      Needed("factor");
      rope_.longest = defaults_.trained_context;
    } else if (kind == "yarn") {
      Yarn();
    } else if (kind == "llama3") {
      Llama3();
    } else if (kind != "default") {
      own_.Fail(
          "rope_type",
          absl::StrCat(
              "is ", Quoted(kind),
              ". Supported: default, linear, dynamic, yarn, longrope, llama3"));
    }
  }

  // Goes by how many turns a pair makes within the original context.
  void Llama3() {
    const double few = Needed("low_freq_factor");
    const double many = Needed("high_freq_factor");
    if (many < few) own_.Fail("high_freq_factor", "is under low_freq_factor");
    Slow(Needed("factor"), [&](double, double frequency) {
      const double turns = original_ * frequency / kTurn;
      return turns >= many ? 0 : (many - turns) / (many - few);
    });
  }

  void Yarn() {
    const double factor = Stretch();
    rope_.stretched_context = std::llround(
        std::min<double>(factor * original_, JsonObject::kMaxCount));
    const double channels = 2 * static_cast<double>(rope_.frequencies.size());
    auto pair_that_makes = [&](double turns) {
      return channels * std::log(original_ / (turns * kTurn)) /
             (2 * std::log(theta_));
    };
    double first = pair_that_makes(own_.Positive("beta_fast").value_or(32));
    double last = pair_that_makes(own_.Positive("beta_slow").value_or(1));
    if (own_.Flag("truncate").value_or(true)) {
      first = std::floor(first);
      last = std::ceil(last);
    }
    first = std::max(first, 0.0);
    last = std::min(last, channels - 1);
    Slow(factor, [&](double pair, double) {
      return (pair - first) / (last == first ? 0.001 : last - first);
    });

    auto gain = [&](double weight) {
      return 1 + 0.1 * weight * std::log(std::max(factor, 1.0));
    };
    auto unless_zero = [&](const std::string& key) {
      const JsonObject::Json* value = own_.Find(key);
      return value != nullptr && value->has_number_value() &&
                     value->number_value() == 0
                 ? std::nullopt
                 : own_.Positive(key);
    };
    const std::optional<double> above = unless_zero("mscale");
    const std::optional<double> below = unless_zero("mscale_all_dim");
    rope_.magnitude =
        own_.Positive("attention_factor")
            .value_or(above && below ? gain(*above) / gain(*below) : gain(1));
    // Published configs have these, and transformers ignores them.
    own_.Find("finetuned");
    own_.Find("attn_factor");
  }

  void Longrope() {
    auto slowed = [&](const std::string& key) {
      std::vector<double> factors = own_.Positives(key);
      if (factors.size() != rope_.frequencies.size()) {
        own_.Fail(key, absl::StrCat("has ", factors.size(),
                                    " numbers, but a head turns ",
                                    rope_.frequencies.size(), " pairs"));
        return rope_.frequencies;
      }
      std::ranges::transform(rope_.frequencies, factors, factors.begin(),
                             std::divides());
      return factors;
    };
    rope_.long_frequencies = slowed("long_factor");
    rope_.frequencies = slowed("short_factor");
    rope_.short_length = static_cast<int64_t>(original_);
    const double gain =
        std::sqrt(1 + std::log(std::max(Stretch(), 1.0)) / std::log(original_));
    rope_.magnitude = own_.Positive("attention_factor").value_or(gain);
  }

  JsonObject& config_;
  const RopeDefaults defaults_;
  JsonObject own_;
  double theta_ = 1;
  double original_ = 1;  // The context before it was stretched.
  Rope rope_;
};

}  // namespace

Rope ReadRope(JsonObject& config, const RopeDefaults& defaults) {
  return RopeReader(config, defaults).Read();
}

}  // namespace tilewright::importer
