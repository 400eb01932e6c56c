// What several programs on one chip have in common, as a language model's
// prefill and decode programs do. A weight or a cache in remote memory is there
// once. A cache on the tiles lies where each program wants it, so a program
// that starts to run takes it over from the last.

#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "ir/parameter.h"

namespace tilewright {

// It is safe to share between threads. The programs' parameters and simulators
// must last for as long as any of them runs.
class SharedMemory {
 public:
  // The bytes that hold this value in remote memory, or null.
  std::shared_ptr<std::byte> Find(const Parameter& value);
  void Add(const Parameter& value, const std::shared_ptr<std::byte>& bytes);

  // A program whose tiles have the latest values of a cache.
  struct Holder {
    const void* program = nullptr;
    std::function<Tensor()> read;
  };

  // Gives those values, if another program has held them until now.
  std::optional<Tensor> TakeOver(const std::string& cache, Holder next);

 private:
  std::mutex mutex_;
  std::map<std::string, std::shared_ptr<std::byte>> remote_;
  std::map<std::string, Holder> holders_;
};

}  // namespace tilewright
