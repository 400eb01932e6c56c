#include "simulator/chip/shared_memory.h"

#include <utility>

#include "absl/strings/str_format.h"

namespace tilewright {
namespace {

// Equal where two compiles have made the same of the same weights.
std::string KeyOf(const Parameter& value) {
  std::string key = absl::StrCat(value.type(), " ");
  if (value.is_cache()) return key + "cache " + value.name();
  if (const Parameter::Recipe* recipe = value.recipe()) {
    absl::StrAppend(&key, recipe->text, "(");
    for (const Parameter& operand : recipe->operands) key += KeyOf(operand);
    return key + ")";
  }
  if (value.is_held() && IsSmall(value.type()))
    return absl::StrCat(key, value.Read()->bytes());
  return key + absl::StrFormat("%p", std::get<const void*>(value.identity()));
}

}  // namespace

std::shared_ptr<std::byte> SharedMemory::Find(const Parameter& value) {
  const std::scoped_lock lock(mutex_);
  const auto found = remote_.find(KeyOf(value));
  return found == remote_.end() ? nullptr : found->second;
}

void SharedMemory::Add(const Parameter& value,
                       const std::shared_ptr<std::byte>& bytes) {
  const std::scoped_lock lock(mutex_);
  remote_.try_emplace(KeyOf(value), bytes);
}

std::optional<Tensor> SharedMemory::TakeOver(const std::string& cache,
                                             Holder next) {
  const std::scoped_lock lock(mutex_);
  const void* program = next.program;
  const Holder last = std::exchange(holders_[cache], std::move(next));
  if (last.program == nullptr || last.program == program) return std::nullopt;
  return last.read();
}

}  // namespace tilewright
