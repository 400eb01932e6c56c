#include "ir/parameter.h"

#include <algorithm>
#include <variant>

#include "absl/functional/overload.h"

namespace tilewright {
namespace {

// Reading follows each use of an operand anew, so a recipe that takes more
// steps than this is worked out at once.
constexpr int64_t kMaxSteps = 64;
constexpr int64_t kPartElements = int64_t{1} << 22;
// Not 0 or 1, which a pass might simplify away.
constexpr double kOrdinaryNumber = 0.75;

}  // namespace

struct Parameter::Contents {
  std::string name;
  std::variant<Tensor, Reader, Recipe, absl::Status> source;
  int64_t steps = 1;
  bool is_cache = false;
};

Parameter::Parameter(TensorType type, Contents contents)
    : type_(std::move(type)),
      contents_(std::make_shared<const Contents>(std::move(contents))) {}

Parameter::Parameter(Tensor held, std::string name)
    : type_(held.type()),
      contents_(
          std::make_shared<const Contents>(std::move(name), std::move(held))) {}

Parameter Parameter::Stored(std::string name, TensorType type, Reader reader) {
  return {std::move(type), {std::move(name), std::move(reader)}};
}

Parameter Parameter::Missing(std::string name, TensorType type,
                             absl::Status why) {
  return {std::move(type), {std::move(name), std::move(why)}};
}

Parameter Parameter::Derived(TensorType type, Recipe recipe) {
  int64_t steps = 1;
  int64_t largest = 0;
  std::string name;
  absl::Status why;
  for (const Parameter& operand : recipe.operands) {
    if (operand.is_missing()) why.Update(operand.Read().status());
    steps += operand.contents_->steps;
    if (operand.elements() <= largest) continue;
    largest = operand.elements();
    name = operand.name();
  }
  if (!why.ok()) return Missing(name, std::move(type), why);
  Parameter derived(type, {name, std::move(recipe), steps});
  if (!IsSmall(type) && steps <= kMaxSteps) return derived;
  absl::StatusOr<Tensor> value = derived.Read();
  return value.ok() ? Parameter(*std::move(value), name)
                    : Missing(name, std::move(type), value.status());
}

Parameter Parameter::Cache(std::string name, TensorType type) {
  const Reader zeros = [dtype = type.dtype](int64_t, int64_t count) {
    return Tensor(TensorType{dtype, {count}});
  };
  return {std::move(type),
          {.name = std::move(name), .source = zeros, .is_cache = true}};
}

// The operand is [outer, count, inner], whatever its own shape was.
Parameter Parameter::Sharded(const Parameter& whole, int64_t axis,
                             int64_t count) {
  TensorType type = whole.type();
  type.shape[axis] /= count;
  const int64_t outer = Product(DimSpan(type.shape).first(axis));
  Recipe recipe{"shard",
                {whole.Reshaped({outer, count, type.elements() / outer})},
                [](absl::Span<const Tensor>) {
                  return absl::InternalError("each chip has its own shard");
                },
                Recipe::Kind::kShard};
  return {std::move(type),
          {whole.name(), std::move(recipe), whole.contents_->steps}};
}

Parameter Parameter::OfShard(int64_t shard) const {
  const Recipe* how = recipe();
  if (how == nullptr || how->kind != Recipe::Kind::kShard) return *this;
  auto cut = [type = type_, shard](absl::Span<const Tensor> in) {
    const Dims& shape = in[0].shape();
    const int64_t run = shape[2] * BytesOf(type.dtype);
    Tensor part(type);
    for (int64_t i = 0; i < shape[0]; ++i)
      std::copy_n(in[0].data() + (i * shape[1] + shard) * run, run,
                  part.mutable_data() + i * run);
    return part;
  };
  return Derived(type_, {absl::StrCat("shard ", shard), how->operands, cut});
}

bool Parameter::is_cache() const { return contents_->is_cache; }

int64_t Parameter::shards() const {
  const Recipe* how = recipe();
  return how != nullptr && how->kind == Recipe::Kind::kShard
             ? how->operands[0].shape()[1]
             : 1;
}

const std::string& Parameter::name() const { return contents_->name; }

bool Parameter::is_held() const {
  return std::holds_alternative<Tensor>(contents_->source);
}

bool Parameter::is_missing() const {
  return std::holds_alternative<absl::Status>(contents_->source);
}

const Parameter::Recipe* Parameter::recipe() const {
  return std::get_if<Recipe>(&contents_->source);
}

absl::StatusOr<Tensor> Parameter::Read() const {
  using Result = absl::StatusOr<Tensor>;
  auto derive = [](const Recipe& recipe) -> Result {
    std::vector<Tensor> operands;
    for (const Parameter& operand : recipe.operands) {
      ABSL_ASSIGN_OR_RETURN(operands.emplace_back(), operand.Read());
    }
    return recipe.make(operands);
  };
  auto fetch = [&](const Reader& reader) { return reader(0, elements()); };
  auto give = [](const auto& known) { return Result(known); };
  if (!is_held() && !is_missing()) ABSL_RETURN_IF_ERROR(CheckHostTensor(type_));
  ABSL_ASSIGN_OR_RETURN(
      const Tensor value,
      std::visit(absl::Overload(derive, fetch, give), contents_->source));
  return value.Reshaped(shape());
}

absl::StatusOr<Tensor> Parameter::Peek() const {
  if (!is_missing() || !IsFloat(dtype())) return Read();
  ABSL_RETURN_IF_ERROR(CheckHostTensor(type_));
  return Tensor::FromDoubles(type_, std::vector(elements(), kOrdinaryNumber));
}

absl::Status Parameter::ForEachPart(
    absl::FunctionRef<void(const Tensor&)> visit) const {
  if (const auto* reader = std::get_if<Reader>(&contents_->source)) {
    for (int64_t first = 0; first < elements(); first += kPartElements) {
      ABSL_ASSIGN_OR_RETURN(
          const Tensor part,
          (*reader)(first, std::min(kPartElements, elements() - first)));
      visit(part);
    }
    return absl::OkStatus();
  }
  const Recipe* how = recipe();
  if (how == nullptr || how->kind == Recipe::Kind::kGeneral ||
      how->kind == Recipe::Kind::kShard) {
    ABSL_ASSIGN_OR_RETURN(const Tensor whole, Read());
    visit(whole);
    return absl::OkStatus();
  }
  if (how->kind == Recipe::Kind::kRearranges)
    return how->operands[0].ForEachPart(visit);
  absl::Status status;
  ABSL_RETURN_IF_ERROR(how->operands[0].ForEachPart([&](const Tensor& part) {
    const absl::StatusOr<Tensor> made = how->make({part});
    status.Update(made.status());
    if (made.ok()) visit(*made);
  }));
  return status;
}

Parameter Parameter::Reshaped(Dims shape) const {
  CHECK_EQ(Product(shape), elements());
  Parameter reshaped = *this;
  reshaped.type_.shape = std::move(shape);
  return reshaped;
}

Parameter Parameter::OrNamed(const std::string& name) const {
  if (name.empty() || !contents_->name.empty()) return *this;
  return {type_, {name, contents_->source, contents_->steps}};
}

Parameter::Identity Parameter::identity() const {
  const auto* held = std::get_if<Tensor>(&contents_->source);
  return {held != nullptr ? static_cast<const void*>(held->data())
                          : contents_.get(),
          dtype(), elements()};
}

bool Parameter::operator==(const Parameter& other) const {
  return is_held() && other.is_held()
             ? *Read() == *other.Read()
             : type_ == other.type_ && contents_ == other.contents_;
}

}  // namespace tilewright
