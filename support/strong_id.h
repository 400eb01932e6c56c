// Integer ids that don't convert to each other, and vectors indexed by them.

#pragma once

#include <compare>
#include <cstdint>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"

namespace tilewright {

template <typename Tag>
class StrongId {
 public:
  constexpr StrongId() = default;
  constexpr explicit StrongId(int64_t index)
      : index_(static_cast<int32_t>(index)) {}

  constexpr int32_t index() const { return index_; }
  // False for a default-constructed id.
  constexpr bool valid() const { return index_ >= 0; }

  auto operator<=>(const StrongId&) const = default;
  template <typename H>
  friend H AbslHashValue(H hash, StrongId id) {
    return H::combine(std::move(hash), id.index_);
  }
  template <typename Sink>
  friend void AbslStringify(Sink& sink, StrongId id) {
    sink.Append(absl::StrCat(id.index_));
  }

 private:
  int32_t index_ = -1;
};

template <typename Id, typename T>
class IdVector {
 public:
  IdVector() = default;
  explicit IdVector(int64_t size, const T& value = T()) : items_(size, value) {}

  Id Add(T item) {
    items_.push_back(std::move(item));
    return Id(items_.size() - 1);
  }
  decltype(auto) operator[](Id id) { return items_[id.index()]; }
  decltype(auto) operator[](Id id) const { return items_[id.index()]; }

  bool contains(Id id) const { return id.valid() && id.index() < size(); }
  int64_t size() const { return items_.size(); }
  auto begin() const { return items_.begin(); }
  auto end() const { return items_.end(); }
  bool operator==(const IdVector&) const = default;

 private:
  std::vector<T> items_;
};

}  // namespace tilewright
