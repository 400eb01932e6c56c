#include "optimizer/step.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace tilewright::optimizer {
namespace {

constexpr int64_t kForms = 3;

// In the order of Form.
std::array<double, kForms> FormsOf(double x) {
  // Finite, and still the log of a zero in any type.
  constexpr double kLeastLog = -1000;
  return {x, 1 - x, std::max(std::log(x), kLeastLog)};
}

int64_t CountChangeable(absl::Span<const Number> numbers) {
  return std::ranges::count(numbers, false, &Number::is_constant);
}

}  // namespace

Tensor PackChangeable(const Settings& settings, DType type) {
  std::vector<double> packed;
  for (const Number& number : settings.numbers) {
    if (number.is_constant) continue;
    for (const double form : FormsOf(number.value)) packed.push_back(form);
  }
  if (packed.empty()) packed.push_back(0);
  return Tensor::FromDoubles({type, {std::ssize(packed)}}, packed);
}

Scalars::Scalars(const Settings& settings, Value packed, Value updates,
                 Origin origin)
    : settings_(settings),
      packed_(packed),
      updates_(updates),
      origin_(std::move(origin)) {}

Value Scalars::Get(int number, Form form, DType type) {
  const int column = static_cast<int>(form);
  return Once(absl::StrCat(number, " ", column, " ", type), {}, [&] {
    const absl::Span<const Number> numbers = settings_.numbers;
    if (numbers[number].is_constant) {
      return Full(
          packed_.builder(),
          Scalar::FromDouble(type, FormsOf(numbers[number].value)[column]));
    }
    const int64_t row = CountChangeable(numbers.first(number));
    return Cast(Reshape(Slice(packed_, 0, row * kForms + column, 1), {}), type);
  });
}

Value Scalars::Count(DType type) {
  return Once(absl::StrCat("count ", type), {},
              [&] { return Cast(updates_ + 1, type); });
}

Value Scalars::Once(std::string_view name, const Values& operands,
                    absl::FunctionRef<Value()> compute) {
  std::vector<ValueId> ids;
  for (const Value& operand : operands) ids.push_back(operand.id());
  const auto [at, is_new] = made_.try_emplace({std::string(name), ids});
  if (is_new) {
    Builder& builder = packed_.builder();
    const Origin asker = builder.origin();
    builder.set_origin(origin_);
    at->second = compute();
    builder.set_origin(asker);
  }
  return at->second;
}

Value Step::Get(std::string_view name, Form form) const {
  return scalars.Get(scalars.settings().of_weight[index].at(name), form,
                     weight.dtype());
}

const Number& Step::NumberOf(std::string_view name) const {
  const Settings& settings = scalars.settings();
  return settings.numbers[settings.of_weight[index].at(name)];
}

bool Step::Uses(std::string_view name) const {
  const Number& number = NumberOf(name);
  return !number.is_constant || number.value != 0;
}

}  // namespace tilewright::optimizer
