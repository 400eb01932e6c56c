// Resizing, one axis at a time, by small tables of positions and weights.

#include <algorithm>
#include <array>
#include <cmath>
#include <string>
#include <vector>

#include "importer/ops/families.h"
#include "importer/ops/formulas.h"

namespace tilewright::importer {
namespace {

struct Axis {
  int64_t index = 0;
  int64_t from = 0;  // The sizes before and after.
  int64_t to = 0;
  // The scale is `to_length` / `from`. Its numerator need not be whole.
  double to_length = 0;
  double roi_start = 0;
  double roi_end = 1;

  double scale() const { return to_length / static_cast<double>(from); }
  bool changes() const {
    return scale() != 1 || roi_start != 0 || roi_end != 1;
  }
};

class Resizer {
 public:
  explicit Resizer(Node& node)
      : node_(node),
        mode_(node.Choice("mode", {"nearest", "linear", "cubic", "bilinear"})),
        // Both defaults are how the op was before it had these attributes.
        transform_(
            node.Choice("coordinate_transformation_mode",
                        {"asymmetric", "half_pixel", "half_pixel_symmetric",
                         "pytorch_half_pixel", "align_corners",
                         "tf_half_pixel_for_nn", "tf_crop_and_resize"})),
        rounding_(node.Choice(
            "nearest_mode",
            {"floor", "ceil", "round_prefer_floor", "round_prefer_ceil"})),
        antialias_(node.Flag("antialias")),
        exclude_outside_(node.Flag("exclude_outside")) {
    if (node.version() >= 11) {
      cubic_a_ = node.Float("cubic_coeff_a");
      extrapolation_ = node.Float("extrapolation_value");
    }
  }

  bool crops() const { return transform_ == "tf_crop_and_resize"; }

  Value Apply(Value x, const std::vector<Axis>& axes) const {
    const DType type = x.dtype();
    if (mode_ != "nearest") {
      const bool is_long = !IsFloat(type) && BitsOf(type) > 16;
      x = Cast(x, is_long ? DType::kF64 : WideType(type));
    }
    for (const Axis& axis : axes) {
      if (node_.ok() && axis.changes()) x = ResizeAxis(x, axis);
    }
    if (IsFloat(type) || x.dtype() == type) return Cast(x, type);
    return SaturatingCast(tilewright::Apply(Fn::kRound, {x}), type);
  }

 private:
  // Where in the input an output position lies.
  double Source(const Axis& axis, double at) const {
    const auto from = static_cast<double>(axis.from);
    const auto to = static_cast<double>(axis.to);
    auto unscaled = [&](double x, double offset = 0) -> double {
      const double exact = offset + x * from / axis.to_length;
      // Scales are f32, so finer digits must not decide a tie.
      return mode_ == "nearest" ? static_cast<float>(exact) : exact;
    };
    if (transform_ == "asymmetric") return unscaled(at);
    if (transform_ == "tf_half_pixel_for_nn") return unscaled(at + 0.5);
    if (transform_ == "align_corners" || crops()) {
      // To ONNX from opset 19, a length from a scale keeps its fraction.
      const bool keeps = node_.version() >= 19 && node_.source().follows_onnx;
      const double steps = (keeps ? axis.to_length : to) - 1;
      const double span = (axis.roi_end - axis.roi_start) * (from - 1);
      const double lone = crops() ? span / 2 : 0;
      return axis.roi_start * (from - 1) +
             (axis.to > 1 ? at * span / steps : lone);
    }
    if (transform_ == "pytorch_half_pixel" && axis.to == 1) return 0;
    const double offset = transform_ == "half_pixel_symmetric"
                              ? from * (1 - to / axis.to_length) / 2
                              : 0;
    return unscaled(at + 0.5, offset) - 0.5;
  }

  double Nearest(const Axis& axis, double source) const {
    if (rounding_ == "round_prefer_floor") return std::ceil(source - 0.5);
    if (rounding_ == "round_prefer_ceil") return std::floor(source + 0.5);
    const bool up =
        rounding_ == "ceil" || (node_.version() < 11 && axis.scale() < 1);
    return up ? std::ceil(source) : std::floor(source);
  }

  double Weight(double distance) const {
    if (mode_ != "cubic") return std::max(1 - distance, 0.0);
    if (distance >= 2) return 0;
    return distance <= 1 ? NearCubic(distance, cubic_a_)
                         : FarCubic(distance, cubic_a_);
  }

  static int64_t Clamped(const Axis& axis, double position) {
    return static_cast<int64_t>(
        std::clamp(position, 0.0, static_cast<double>(axis.from - 1)));
  }

  Value Interpolate(Value x, const Axis& axis,
                    const std::vector<double>& sources) const {
    // Antialiasing stretches the filter over all that an output covers.
    const double squeeze = antialias_ ? std::min(axis.scale(), 1.0) : 1;
    const double reach = std::ceil((mode_ == "cubic" ? 2 : 1) / squeeze);
    const auto taps = static_cast<int64_t>(2 * reach);
    // Only antialiasing has more than four taps.
    constexpr int64_t kMaxWeights = 4 * kMaxTableSize;
    if (taps > kMaxTaps || taps * axis.to > kMaxWeights) {
      return node_.Refuse(absl::StrCat(
          "antialiasing axis ", axis.index, " takes ", taps,
          " taps for each of ", axis.to, " positions, but the limit is ",
          kMaxTaps, " for each and ", kMaxWeights, " in all"));
    }
    std::vector<Dims> positions(taps);
    std::vector<std::vector<double>> weights(taps);
    for (const double source : sources) {
      double total = 0;
      for (int64_t tap = 0; tap < taps; ++tap) {
        const double at =
            std::floor(source) - reach + 1 + static_cast<double>(tap);
        positions[tap].push_back(Clamped(axis, at));
        const bool outside = static_cast<double>(positions[tap].back()) != at;
        total += weights[tap].emplace_back(
            exclude_outside_ && outside
                ? 0
                : Weight(std::abs(at - source) * squeeze));
      }
      for (auto& list : weights) list.back() /= total != 0 ? total : 1;
    }
    Value sum;
    for (int64_t tap = 0; tap < taps; ++tap) {
      const Value pixels = TakeKnown(x, positions[tap], axis.index);
      const Value weight = AlignAt(Vector(x.builder(), x.dtype(), weights[tap]),
                                   axis.index, x.rank());
      Value term = pixels * weight;
      // A tap outside the filter must not turn an infinite pixel into NaN.
      if (std::ranges::count(weights[tap], 0.0) > 0)
        term = Select(Equal(weight, 0), Like(term, 0), term);
      sum = tap == 0 ? term : sum + term;
    }
    return sum;
  }

  Value ResizeAxis(Value x, const Axis& axis) const {
    if (axis.to == 0) return Slice(x, axis.index, 0, 0);
    std::vector<double> sources;
    std::vector<double> inside;
    Dims nearest;
    for (int64_t at = 0; at < axis.to; ++at) {
      const double source = Source(axis, static_cast<double>(at));
      sources.push_back(source);
      inside.push_back(
          source >= 0 && source <= static_cast<double>(axis.from - 1) ? 1 : 0);
      nearest.push_back(Clamped(axis, Nearest(axis, source)));
    }
    const Value y = mode_ == "nearest" ? TakeKnown(x, nearest, axis.index)
                                       : Interpolate(x, axis, sources);
    if (!crops()) return y;
    return Select(AlignAt(Vector(x.builder(), DType::kBool, inside), axis.index,
                          x.rank()),
                  y, Like(y, extrapolation_));
  }

  const Node& node_;
  std::string mode_;
  std::string transform_;
  std::string rounding_;
  bool antialias_;
  bool exclude_outside_;
  double cubic_a_ = 0;
  double extrapolation_ = 0;
};

std::vector<double> ReadScales(Node& node) {
  if (node.has("scales")) return node.Floats("scales");
  return node.KnownFloats(node.version() < 11 ? 1 : 2);
}

// Sets each axis's to_length, and gives the sizes that follow from it.
std::vector<double> ReadSizes(Node& node, std::vector<Axis>& axes) {
  const std::vector<double> scales = ReadScales(node);
  std::vector<double> sizes = node.KnownFloats(3);
  const std::string policy = node.Choice(
      "keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  if (!node.Check(scales.empty() != sizes.empty() &&
                      scales.size() + sizes.size() == axes.size(),
                  "it needs either a scale or a size for each of ", axes.size(),
                  " axes, but has ", scales.size(), " and ", sizes.size())) {
    return {};
  }
  std::vector<double> ratios;
  for (size_t i = 0; i < axes.size(); ++i) {
    const auto from = static_cast<double>(axes[i].from);
    axes[i].to_length = scales.empty() ? sizes[i] : scales[i] * from;
    ratios.push_back(axes[i].scale());
    // In f32, so that 0.7 of 10 is 7.
    if (!scales.empty()) {
      sizes.push_back(std::floor(static_cast<float>(axes[i].to_length)));
    }
  }
  if (policy == "stretch" || !scales.empty()) return sizes;
  const double ratio = policy == "not_larger" ? std::ranges::min(ratios)
                                              : std::ranges::max(ratios);
  for (size_t i = 0; i < axes.size(); ++i) {
    axes[i].to_length = ratio * static_cast<double>(axes[i].from);
    sizes[i] = std::round(axes[i].to_length);
  }
  return sizes;
}

Value Resize(Node& node) {
  const Value x = node.input(0);
  const Resizer resizer(node);
  std::vector<Axis> axes;
  for (const int64_t axis : AxesOrAll(node, x, node.Ints("axes"))) {
    axes.push_back({axis, x.dim(axis)});
  }
  const std::vector<double> sizes = ReadSizes(node, axes);
  const std::vector<double> roi =
      resizer.crops() ? node.KnownFloats(1) : std::vector<double>();
  // Bounds within the range of f32 give positions that a double can hold.
  auto is_finite = [](double v) {
    return std::isfinite(static_cast<float>(v));
  };
  node.Check(roi.empty() || (roi.size() == 2 * axes.size() &&
                             std::ranges::all_of(roi, is_finite)),
             "roi needs a start and an end for each of ", axes.size(), " axes");
  Dims shape = x.shape();
  for (size_t i = 0; node.ok() && i < axes.size(); ++i) {
    Axis& axis = axes[i];
    if (!roi.empty()) {
      axis.roi_start = roi[i];
      axis.roi_end = roi[axes.size() + i];
    }
    const bool fits = sizes[i] >= 0 && sizes[i] <= kMaxTableSize &&
                      (axis.from > 0 || sizes[i] == 0);
    if (!node.Check(fits || !axis.changes(), "cannot resize axis ", axis.index,
                    " of ", x.type(), " to ", sizes[i],
                    ": an empty axis stays empty, and the limit for others is ",
                    kMaxTableSize)) {
      break;
    }
    axis.to = static_cast<int64_t>(sizes[i]);
    shape[axis.index] = axis.to;
  }
  // Before any table is made, which can take seconds.
  if (const absl::Status status = CheckShape(shape); !status.ok()) {
    return node.builder().Fail(status);
  }
  return node.ok() ? resizer.Apply(x, axes) : x;
}

constexpr auto kOps = std::to_array<OpEntry>({
    {"Resize", Resize,
     "Nearest by whole factors is a view. See [where ONNX "
     "differs](models.md#where-onnx-differs)."},
    {"Upsample", Resize},
});

}  // namespace

OpEntries ResizeOps() { return kOps; }

}  // namespace tilewright::importer
