#include "workers.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <optional>
#include <system_error>
#include <utility>

namespace abicheck {
namespace {

// Each thread has a cache of 16 blocks, since it goes through a file once.
constexpr size_t kThreadCacheSets = 4;
constexpr std::chrono::microseconds kPause{50};
constexpr int kMostPauses = 200;

}  // namespace

void Workers::add(Task task) {
  const std::lock_guard lock(mutex_);
  if (!is_stopping_) queue_.push_back(std::move(task));
}

void Workers::add_in_front(Task task) {
  const std::lock_guard lock(mutex_);
  if (!is_stopping_) queue_.push_front(std::move(task));
}

void Workers::hire(size_t count) {
  const std::lock_guard lock(mutex_);
  if (busy_ == 0) wait_for(workers_);
  for (; busy_ < std::min(count, queue_.size()); ++busy_) {
    Worker& worker = workers_.emplace_back();
    try {
      worker.thread = std::thread([this, &worker] { work(worker); });
    } catch (const std::system_error&) {  // No more threads are allowed.
      workers_.pop_back();
      return;
    }
  }
}

void Workers::stop() {
  std::unique_lock lock(mutex_);
  is_stopping_ = true;
  queue_.clear();
  auto leaving = std::exchange(workers_, {});
  lock.unlock();
  wait_for(leaving);
  lock.lock();
  is_stopping_ = false;
}

// The kernel still counts a thread for a moment after it was joined, and a process is forked only
// if it counts one. A debugger can make that moment last, so the wait has an end.
void Workers::wait_for(std::deque<Worker>& workers) {
  for (Worker& worker : workers) {
    if (!worker.thread.joinable()) continue;
    worker.thread.join();
    for (int left = kMostPauses; left && syscall(SYS_tgkill, getpid(), worker.number, 0) == 0;
         --left) {
      std::this_thread::sleep_for(kPause);
    }
  }
  workers.clear();
}

// A thread that gets no task must end.
Workers::Task Workers::next_task() {
  const std::lock_guard lock(mutex_);
  if (queue_.empty()) {
    --busy_;
    return nullptr;
  }
  Task task = std::move(queue_.front());
  queue_.pop_front();
  return task;
}

void Workers::work(Worker& self) {
  self.number = static_cast<pid_t>(syscall(SYS_gettid));
  std::optional<Cache> cache;
  while (const Task task = next_task()) {
    try {
      if (!cache) cache.emplace(kBlockBits, kThreadCacheSets);
      task(*cache);
    } catch (const Declined&) {
      // Whoever asks for this will meet the same refusal.
    } catch (const std::bad_alloc&) {
      // Whoever asks for this tries again, and can report a lack of memory.
    }
  }
}

}  // namespace abicheck
