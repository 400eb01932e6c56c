// The kinds of type that code which walks any struct's fields tells apart.

#pragma once

#include <string>
#include <type_traits>

namespace tilewright {

template <typename T>
concept IsId = requires(T id) { id.valid(); };
template <typename T>
concept IsVariant = requires(T value) { value.valueless_by_exception(); };
template <typename T>
concept IsOptional = requires(T value) { value.has_value(); };
template <typename T>
concept IsList =
    requires(T list) { list.begin(); } && !std::is_same_v<T, std::string>;

}  // namespace tilewright
