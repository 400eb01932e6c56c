// The ops of ai.onnx.ml that are tensor arithmetic. Labels that are text are
// positions here, as importer/labels.h describes.

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <string>
#include <vector>

#include "importer/ops/families.h"
#include "importer/ops/formulas.h"

namespace tilewright::importer {
namespace {

Value InputAsFloats(const Node& node) {
  return Cast(node.input(0), DType::kF32);
}

// One number for all features of `x`, or one for each.
Value PerFeature(const Node& node, Value values, Value x,
                 std::string_view name) {
  if (values.elements() == 1) return Reshape(values, {});
  node.Check(values.elements() == x.dim(-1), name, " has ", values.elements(),
             " numbers, but there are ", x.dim(-1), " features");
  return values;
}

Value FloatsOf(Node& node, std::string_view name, DType type = DType::kF32) {
  return Vector(node.builder(), type, node.Floats(name));
}

Value Scaler(Node& node) {
  const DType type = WideType(node.input(0).dtype());
  const Value x = Cast(node.input(0), type);
  auto read = [&](std::string_view name) {
    return PerFeature(node, FloatsOf(node, name, type), x, name);
  };
  const Value centred = x - read("offset");
  return Cast(centred * read("scale"), DType::kF32);
}

Value Normalizer(Node& node) {
  const Value x = InputAsFloats(node);
  const std::string kind = node.Choice("norm", {"MAX", "L1", "L2"});
  const Value norm = kind == "MAX"  ? Reduce(Fn::kMax, x, {-1})
                     : kind == "L1" ? Reduce(Fn::kAdd, Abs(x), {-1})
                                    : Sqrt(Reduce(Fn::kAdd, x * x, {-1}));
  return x / Select(Equal(norm, 0), Like(norm, 1), norm);
}

Value Binarizer(Node& node) {
  const Value x = node.input(0);
  const Value wide = Cast(x, IsFloat(x.dtype()) ? x.dtype() : DType::kF64);
  return Cast(Less(node.Float("threshold"), wide), x.dtype());
}

// As Equal, but NaN matches NaN.
Value Matches(Value a, Value b) {
  return IsFloat(a.dtype()) ? Equal(a, b) | (IsNan(a) & IsNan(b)) : Equal(a, b);
}

Value Imputer(Node& node) {
  const Value x = node.input(0);
  const Value floats = FloatsOf(node, "imputed_value_floats", x.dtype());
  const Value ints = Int64s(node.builder(), node.Ints("imputed_value_int64s"));
  const Value float_gap = Like(x, node.Float("replaced_value_float"));
  const Scalar int_gap =
      Scalar::FromInt(x.dtype(), node.Int("replaced_value_int64"));
  const bool is_float = IsFloat(x.dtype());
  const Value fillers = PerFeature(node, is_float ? floats : ints, x,
                                   "the list of imputed values");
  return Select(
      Matches(x, is_float ? float_gap : Full(node.builder(), int_gap)),
      Cast(fillers, x.dtype()), x);
}

Value FeatureVectorizer(Node& node) {
  const Dims widths = node.Ints("inputdimensions");
  Values parts = node.inputs();
  node.Check(widths.size() == parts.size(), "it has ", parts.size(),
             " inputs, but ", widths.size(), " inputdimensions");
  for (size_t i = 0; node.ok() && i < parts.size(); ++i) {
    const Value rows = Flatten(parts[i], parts[i].rank() > 1 ? 1 : 0);
    node.Check(widths[i] >= 0, "an input dimension is ", widths[i]);
    parts[i] = PadAxis(Cast(rows, DType::kF32), 1, 0, widths[i] - rows.dim(1),
                       {DType::kF32});
  }
  return Concat(parts, 1);
}

// [rows, targets], before any transform.
Value LinearScores(Node& node, std::optional<int64_t> targets) {
  Value x = InputAsFloats(node);
  node.CheckRank(x, "the input", 1, 2);
  x = Flatten(x, x.rank() - 1);
  const Value weights = FloatsOf(node, "coefficients");
  const Value intercepts = FloatsOf(node, "intercepts");
  const int64_t features = x.dim(1);
  const int64_t count =
      targets.value_or(weights.elements() / std::max<int64_t>(features, 1));
  if (!node.Check(
          count > 0 && count <= weights.elements() &&
              weights.elements() == Product({count, features}) &&
              (intercepts.elements() == 0 || intercepts.elements() == count),
          "its ", weights.elements(), " coefficients and ",
          intercepts.elements(), " intercepts don't fit ", features,
          " features"))
    return x;
  const Value scores =
      Matmul(x, Transpose(Reshape(weights, {count, features}), {1, 0}));
  return intercepts.elements() == 0 ? scores : scores + intercepts;
}

Value PostTransform(Node& node, Value scores) {
  const std::string kind = node.Choice(
      "post_transform", {"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"});
  // onnxruntime transforms no single score.
  if (kind == "NONE" || scores.dim(1) == 1) return scores;
  if (kind == "LOGISTIC") return Sigmoid(scores);
  if (kind == "SOFTMAX") return Softmax(scores, 1);
  // onnxruntime's bound for a score that counts as zero, and stays so.
  const Value is_zero = LessEqual(Abs(scores), 1e-7);
  return Select(is_zero, Like(scores, 0),
                Softmax(Select(is_zero, Like(scores, -INFINITY), scores), 1));
}

Value LinearRegressor(Node& node) {
  return PostTransform(node, LinearScores(node, node.Int("targets")));
}

Values LinearClassifier(Node& node) {
  Builder& builder = node.builder();
  node.Ignore({"multi_class"});
  Dims labels = node.Ints("classlabels_ints");
  if (const Names texts = node.Strings("classlabels_strings"); !texts.empty())
    labels = Range(0, std::ssize(texts));
  const Value scores = LinearScores(node, std::nullopt);
  const bool is_binary = scores.dim(1) == 1 && labels.size() == 2;
  node.Check(is_binary || scores.dim(1) == std::ssize(labels), "it has ",
             labels.size(), " labels for ", scores.dim(1), " scores");
  const Value best = is_binary ? Cast(Less(0, scores), DType::kI64)
                               : ArgExtreme(Fn::kMax, scores, 1);
  const Value label = Take(Int64s(builder, labels), Squeeze(best, {1}), 0);
  const Value chances = PostTransform(node, scores);
  return {label, is_binary ? Concat({1 - chances, chances}, 1) : chances};
}

Value ArrayFeatureExtractor(Node& node) {
  const Value x = node.input(0);
  const Value indices = node.input(1);
  return Take(x.rank() == 1 ? Unsqueeze(x, 0) : x,
              Reshape(indices, {indices.elements()}), -1);
}

// Where each element of `x` stands among `keys`, or their count if nowhere.
Value PositionAmong(Value keys, Value x) {
  const Value positions = Iota(x.builder(), keys.shape(), 0);
  const Value none = Like(positions, static_cast<double>(keys.elements()));
  const Value hits = Matches(Unsqueeze(x, -1), Cast(keys, x.dtype()));
  return Min(
      Squeeze(Reduce(Fn::kMin, Select(hits, positions, none), {-1}), {-1}),
      none);
}

Value OneHotEncoder(Node& node) {
  Builder& builder = node.builder();
  const Value classes = Int64s(builder, node.Ints("cats_int64s"));
  const Value all = Iota(builder, classes.shape(), 0);
  Value position = PositionAmong(classes, Cast(node.input(0), DType::kI64));
  // An unknown category is then an index out of range.
  if (!node.Flag("zeros")) position = Take(all, position, 0);
  return Cast(Equal(Unsqueeze(position, -1), all), DType::kF32);
}

// The numbers in whichever attribute begins with `stem`.
std::optional<Value> NumbersOf(Node& node, const std::string& stem) {
  Builder& builder = node.builder();
  if (node.has(stem + "_tensor"))
    return builder.Constant(node.TensorAttribute(stem + "_tensor"));
  if (node.has(stem + "_floats")) return FloatsOf(node, stem + "_floats");
  if (node.has(stem + "_int64s"))
    return Int64s(builder, node.Ints(stem + "_int64s"));
  return std::nullopt;
}

// The default has the position after the last text.
Value PositionAmongTexts(Node& node, Value keys, std::string_view texts) {
  node.Check(keys.elements() == std::ssize(node.Strings(texts)),
             "its keys and values differ in number");
  return PositionAmong(keys, node.input(0));
}

Value LabelEncoder(Node& node) {
  Builder& builder = node.builder();
  node.Ignore({"default_float", "default_int64", "default_string"});
  if (node.version() < 2) {
    const int64_t count = std::ssize(node.Strings("classes_strings"));
    return PositionAmongTexts(node, Iota(builder, {count}, 0),
                              "classes_strings");
  }
  const std::optional<Value> keys = NumbersOf(node, "keys");
  if (!keys) return node.Refuse("its keys are text");
  if (!node.CheckRank(*keys, "the list of keys", 1, 1)) return *keys;
  if (node.has("values_strings"))
    return PositionAmongTexts(node, *keys, "values_strings");
  const Value values = NumbersOf(node, "values").value_or(Like(*keys, 0));
  node.Check(values.shape() == keys->shape(),
             "its keys and values differ in number");
  const Value absent =
      node.has("default_tensor")
          ? builder.Constant(node.TensorAttribute("default_tensor"))
      : IsFloat(values.dtype())
          ? Like(values, node.Float("default_float", -0.0))
          : Full(builder, Scalar::FromInt(values.dtype(),
                                          node.Int("default_int64", -1)));
  return Take(Concat({values, Reshape(absent, {1})}, 0),
              PositionAmong(*keys, node.input(0)), 0);
}

Value CategoryMapper(Node& node) {
  node.Ignore({"default_int64", "default_string"});
  return PositionAmongTexts(
      node, Int64s(node.builder(), node.Ints("cats_int64s")), "cats_strings");
}

Value ZipMap(Node& node) {
  const Value x = node.input(0);
  const size_t keys = std::max(node.Ints("classlabels_int64s").size(),
                               node.Strings("classlabels_strings").size());
  node.CheckRank(x, "the input", 1, 2);
  node.Check(std::cmp_equal(x.dim(-1), keys), "it has ", keys, " labels for ",
             x.type());
  return Flatten(x, x.rank() - 1);
}

constexpr std::string_view kNoProbit = "Without the transform PROBIT.";

constexpr auto kOps = std::to_array<OpEntry>({
    {"ai.onnx.ml.ArrayFeatureExtractor", ArrayFeatureExtractor},
    {"ai.onnx.ml.Binarizer", Binarizer},
    {"ai.onnx.ml.CategoryMapper", CategoryMapper, "From integers to text."},
    {"ai.onnx.ml.FeatureVectorizer", FeatureVectorizer},
    {"ai.onnx.ml.Imputer", Imputer},
    {"ai.onnx.ml.LabelEncoder", LabelEncoder, "From numbers."},
    {"ai.onnx.ml.LinearClassifier", LinearClassifier, kNoProbit},
    {"ai.onnx.ml.LinearRegressor", LinearRegressor, kNoProbit},
    {"ai.onnx.ml.Normalizer", Normalizer},
    {"ai.onnx.ml.OneHotEncoder", OneHotEncoder, "From numbers."},
    {"ai.onnx.ml.Scaler", Scaler},
    {"ai.onnx.ml.ZipMap", ZipMap, "As an output of the model."},
});

}  // namespace

OpEntries MachineLearningOps() { return kOps; }

}  // namespace tilewright::importer
