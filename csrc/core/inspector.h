// Reads each file and lists each tree of folders once, on the thread that first comes to it.
//
// A scan knows what it will look at long before it judges it. Threads of the inspector's own work
// in the meantime, which uses a second core and hides the waits of a cold or remote disk.
#pragma once

#include <map>
#include <unordered_map>

#include "binder.h"
#include "fatbin.h"
#include "tree.h"
#include "workers.h"

namespace abicheck {

class Inspector {
 public:
  explicit Inspector(std::shared_ptr<Binder> binder) : binder_(std::move(binder)) {}
  ~Inspector() { stop(); }

  // These two queue work, and `work_ahead` has up to so many threads do it, in that order.
  void read_ahead(const Names& paths);
  // The ELF libraries in the tree are queued as they are found, with their GPU code.
  void list_ahead(const std::string& root, const Sieves& sieves);
  void work_ahead(size_t threads) { workers_.hire(threads); }

  // Drops what is queued, and returns once the threads are gone. No answer changes.
  void stop();

  // These wait for a thread that is at the same file, and decline as the reading did.
  std::shared_ptr<Library> library(const std::string& path);
  Containers containers(const std::string& path);
  std::vector<bool> find_strings(const std::string& path, const Names& needles);

  // If the listing takes long, more threads join in, and `between_steps` is called several times a
  // second. It may throw.
  Listing list(const std::string& root, const Sieves& sieves,
               const std::function<void()>& between_steps);

 private:
  // A result that is worked out at most once. A refusal is remembered too.
  template <typename T>
  class Once {
   public:
    template <typename Read>
    const T& get(Read read) {
      const std::lock_guard lock(mutex_);
      try {
        if (!is_read_) value_ = read();
      } catch (const Declined&) {
      }
      is_read_ = true;
      require(value_.has_value());
      return *value_;
    }

   private:
    std::mutex mutex_;
    bool is_read_ = false;
    std::optional<T> value_;
  };

  struct Record {
    explicit Record(File found) : file(std::move(found)) {}

    // The sections are read with the library, so that few files have to be opened again.
    const std::shared_ptr<Library>& library(Reader& reader, const std::shared_ptr<Binder>& binder);
    const Sections& sections(Reader& reader);
    const Containers& containers(Reader& reader);

    const File file;

   private:
    Once<std::shared_ptr<Library>> library_;
    Once<Sections> sections_;
    Once<Containers> containers_;
  };

  Record& record_of(const std::string& path);
  void queue_file(std::string path, bool with_gpu_code);
  std::shared_ptr<Tree> tree_of(const std::string& root, const Sieves& sieves);

  const std::shared_ptr<Binder> binder_;
  Workers workers_;
  std::mutex mutex_;  // This guards all that follows.
  std::map<File::Identity, Record> records_;
  std::unordered_map<std::string, Record*> by_path_;
  std::map<std::string, std::shared_ptr<Tree>> trees_;  // These were begun, and not yet asked for.
};

}  // namespace abicheck
