// A fixed set of threads that share the iterations of a loop.

#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

#include "absl/functional/function_ref.h"

namespace tilewright {

class ThreadPool {
 public:
  // `threads` counts the caller's. Zero means one for each usable core.
  explicit ThreadPool(int threads);
  ~ThreadPool();
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;

  int threads() const { return static_cast<int>(workers_.size()) + 1; }

  // Calls body(i) for each i in [0, count) and waits for them all. Calls from
  // several threads take turns. `body` must not use the pool itself. If it
  // throws, as when memory runs out, so does this. In the child of a fork, an
  // older pool has no workers, and the caller does it all.
  void For(int64_t count, absl::FunctionRef<void(int64_t)> body);

 private:
  void Work();
  void RunChunks();
  void Stop();

  const int forks_;  // That had led to this process when the pool was made.
  std::mutex turn_;
  const absl::FunctionRef<void(int64_t)>* body_ = nullptr;  // Null: shut down.
  int64_t count_ = 0;
  std::atomic<int64_t> next_ = 0;
  std::atomic<uint32_t> started_ = 0;  // Loops started so far.
  std::atomic<uint32_t> busy_ = 0;     // Workers still in the current loop.
  std::mutex thrown_mutex_;
  std::exception_ptr thrown_;
  std::vector<std::jthread> workers_;
};

}  // namespace tilewright
