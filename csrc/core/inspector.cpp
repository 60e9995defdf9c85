#include "inspector.h"

#include <algorithm>
#include <iterator>
#include <system_error>

namespace abicheck {
namespace {

// They mostly wait where it matters, so their number does not follow that of the cores.
constexpr size_t kThreads = 4;
constexpr size_t kFilesPerThread = 2;
// Each has a cache of 16 blocks of 16 KiB, since it goes through a file once.
constexpr unsigned kThreadBlockBits = 14;
constexpr size_t kThreadCacheSets = 4;

}  // namespace

Inspector::~Inspector() {
  std::unique_lock lock(mutex_);
  queue_.clear();
  lock.unlock();
  for (auto& thread : threads_) thread.join();
}

void Inspector::read_ahead(std::vector<std::string> paths) {
  const std::lock_guard lock(mutex_);
  if (busy_threads_ == 0) {
    for (auto& thread : threads_) thread.join();
    threads_.clear();
  }
  std::move(paths.begin(), paths.end(), std::back_inserter(queue_));
  try {
    for (; busy_threads_ < std::min(kThreads, queue_.size() / kFilesPerThread); ++busy_threads_) {
      threads_.emplace_back([this] { work(); });
    }
  } catch (const std::system_error&) {
    // Where no more threads are allowed, each file is read when it is asked for.
  }
  if (busy_threads_ == 0) queue_.clear();
}

// A thread that gets no path must end.
std::optional<std::string> Inspector::next_path() {
  const std::lock_guard lock(mutex_);
  if (queue_.empty()) {
    --busy_threads_;
    return std::nullopt;
  }
  auto path = std::move(queue_.front());
  queue_.pop_front();
  return path;
}

void Inspector::work() {
  std::optional<Cache> cache;
  while (const auto path = next_path()) {
    try {
      if (!cache) cache.emplace(kThreadBlockBits, kThreadCacheSets);
      Record& record = record_of(*path);
      Reader reader(record.file, *cache);
      record.library.get([&] { return std::make_shared<Library>(reader, binder_); });
      record.containers.get([&] { return read_containers(reader); });
    } catch (const Declined&) {
      // Whoever asks for this path will meet the same refusal.
    } catch (const std::bad_alloc&) {
      // The thread that asks for it tries again, and can report a lack of memory.
    }
  }
}

Inspector::Record& Inspector::record_of(const std::string& path) {
  std::unique_lock lock(mutex_);
  if (const auto known = by_path_.find(path); known != by_path_.end()) return *known->second;
  lock.unlock();  // Looking a path up can mean a wait for a server.
  const File file(path);
  lock.lock();
  Record& record = records_.try_emplace(file.identity, file).first->second;
  by_path_.emplace(path, &record);
  return record;
}

std::shared_ptr<Library> Inspector::library(const std::string& path) {
  Record& record = record_of(path);
  const auto& found = record.library.get([&] {
    return binder_->with_reader(
        record.file, [&](Reader& reader) { return std::make_shared<Library>(reader, binder_); });
  });
  require(found.has_value());
  return *found;
}

Containers Inspector::containers(const std::string& path) {
  Record& record = record_of(path);
  const auto& found =
      record.containers.get([&] { return binder_->with_reader(record.file, read_containers); });
  require(found.has_value());
  return *found;
}

}  // namespace abicheck
