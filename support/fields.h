// Derives a struct's equality, hash and field names from one list, so that
// they can't disagree. The list must name every field, or it won't compile.

#pragma once

#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>

// The members are templates so that a source compiles only those that it calls.
#define TW_FIELDS(Type, ...)                                                 \
  static constexpr std::string_view kFieldNames = #__VA_ARGS__;              \
  template <typename Self = Type>                                            \
  auto Tie() {                                                               \
    __VA_OPT__(auto& [__VA_ARGS__] = static_cast<Self&>(*this);)             \
    return std::tie(__VA_ARGS__);                                            \
  }                                                                          \
  template <typename Self = Type>                                            \
  auto Tie() const {                                                         \
    __VA_OPT__(const auto& [__VA_ARGS__] = static_cast<const Self&>(*this);) \
    return std::tie(__VA_ARGS__);                                            \
  }                                                                          \
  template <typename Self = Type>                                            \
  bool operator==(const Type& other) const {                                 \
    return Tie<Self>() == other.Tie<Self>();                                 \
  }                                                                          \
  template <typename H>                                                      \
  friend H AbslHashValue(H hash, const Type& value) {                        \
    return H::combine(std::move(hash),                                       \
                      value.Tie<std::conditional_t<true, Type, H>>());       \
  }

namespace tilewright {

template <typename T>
concept HasFields = requires { T::kFieldNames; };

constexpr std::string_view FieldName(std::string_view names, size_t index) {
  for (; index > 0; --index) names.remove_prefix(names.find(',') + 2);
  return names.substr(0, names.find(','));
}

// Calls visit(name, field, fields...) for each field of `value`, in order, with
// the same field of each of `others`.
template <typename T, typename Visitor, typename... Others>
void ForEachField(T& value, Visitor visit, const Others&... others) {
  [[maybe_unused]] auto one = [&]<size_t kIndex>() {
    visit(FieldName(T::kFieldNames, kIndex), std::get<kIndex>(value.Tie()),
          std::get<kIndex>(others.Tie())...);
  };
  [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
    (one.template operator()<kIndex>(), ...);
  }(std::make_index_sequence<std::tuple_size_v<decltype(value.Tie())>>());
}

}  // namespace tilewright
