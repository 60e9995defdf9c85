// Reads each file once, on the thread that first comes to it.
//
// A scan knows its targets long before it judges them. Threads of the inspector's own read them
// in the meantime, which uses a second core and hides the waits of a cold or remote disk.
#pragma once

#include <deque>
#include <map>
#include <thread>
#include <unordered_map>

#include "binder.h"
#include "fatbin.h"

namespace abicheck {

class Inspector {
 public:
  explicit Inspector(std::shared_ptr<Binder> binder) : binder_(std::move(binder)) {}
  ~Inspector();

  // Starts to read these files in the background, in this order, and returns at once. The threads
  // end when they run out of files.
  void read_ahead(std::vector<std::string> paths);

  // These two wait for a thread that is at the same file, and decline as the reading did.
  std::shared_ptr<Library> library(const std::string& path);
  Containers containers(const std::string& path);

 private:
  // A result that is worked out at most once.
  template <typename T>
  class Once {
   public:
    template <typename Read>
    const std::optional<T>& get(Read read) {
      const std::lock_guard lock(mutex_);
      try {
        if (!is_read_) value_ = read();
      } catch (const Declined&) {
      }
      is_read_ = true;
      return value_;
    }

   private:
    std::mutex mutex_;
    bool is_read_ = false;
    std::optional<T> value_;
  };

  struct Record {
    explicit Record(File found) : file(std::move(found)) {}

    const File file;
    Once<std::shared_ptr<Library>> library;
    Once<Containers> containers;
  };

  Record& record_of(const std::string& path);
  std::optional<std::string> next_path();
  void work();

  const std::shared_ptr<Binder> binder_;
  std::mutex mutex_;  // This guards all that follows.
  std::map<File::Identity, Record> records_;
  std::unordered_map<std::string, Record*> by_path_;
  std::vector<std::thread> threads_;
  size_t busy_threads_ = 0;
  std::deque<std::string> queue_;
};

}  // namespace abicheck
