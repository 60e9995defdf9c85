// Lists the folders below one folder, as far as that needs none of the rules of binary/walk.py.
#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <string>
#include <vector>

namespace abicheck {

using Names = std::vector<std::string>;

// The fields of binary/native.py's `Listing`. Each holds whole paths, in no particular order.
struct Listing {
  Names entered, subfolders, links, others;
};

struct Sieves {
  Names marks;    // Of the other entries, only those are kept whose name in lower case holds one.
  Names skipped;  // Folders with these names are left out.
};

// Any number of threads may work on it at once.
//
// It follows no link. A folder is left among the `subfolders`, for Python to decide on, if it may
// be one of abicheck's own, if it cannot be listed, or if it does not tell its entries' kinds.
class Tree {
 public:
  using Clock = std::chrono::steady_clock;
  using Notice = std::function<void(const std::string& path)>;

  // `notice` is called for each of the `others` as soon as it is found, on any thread.
  Tree(std::string root, Sieves sieves, Notice notice = nullptr);

  // Lists folders until the deadline at most, and returns whether all are done.
  bool work(Clock::time_point deadline = Clock::now() + std::chrono::hours(24));

  // Leaves all the folders that have not been begun among the `subfolders`.
  void abandon();

  // Call it once `work` has returned true. It declines if not even the root was listed.
  Listing take();

 private:
  void list_next(std::unique_lock<std::mutex>& lock);

  const Sieves sieves_;
  const Notice notice_;
  std::mutex mutex_;  // This guards all that follows.
  std::condition_variable changed_;
  Names pending_;
  size_t begun_ = 0;  // This many folders are being listed.
  bool is_abandoned_ = false;
  bool has_gaps_ = false;  // Memory ran out while the results of a folder were being noted.
  Listing found_;
};

}  // namespace abicheck
