#include "inspector.h"

#include <algorithm>
#include <utility>

namespace abicheck {
namespace {

// A local disk lists thousands of folders in this time, so a tree that is not done by then is large
// or far away. The threads that then join in mostly wait, and need no cores of their own.
constexpr std::chrono::milliseconds kStep{50};
constexpr size_t kHelpers = 4;

bool is_named_like_a_library(std::string_view path) {
  const auto name = path.substr(path.rfind('/') + 1);
  return name.find(".so.") != name.npos ||
         name.substr(std::max<size_t>(name.size(), 3) - 3) == ".so";
}

}  // namespace

const std::shared_ptr<Library>& Inspector::Record::library(Reader& reader,
                                                           const std::shared_ptr<Binder>& binder) {
  return library_.get([&] {
    auto found = std::make_shared<Library>(reader, binder);
    try {
      sections(reader);
    } catch (const Declined&) {
      // The loader has no use for them.
    }
    return found;
  });
}

const Sections& Inspector::Record::sections(Reader& reader) {
  return sections_.get([&] { return Sections(reader); });
}

const Containers& Inspector::Record::containers(Reader& reader) {
  return containers_.get([&] { return read_containers(reader, sections(reader)); });
}

void Inspector::read_ahead(const Names& paths) {
  for (const auto& path : paths) queue_file(path, false);
}

void Inspector::queue_file(std::string path, bool with_gpu_code) {
  workers_.add([this, path = std::move(path), with_gpu_code](Cache& cache) {
    Record& record = record_of(path);
    Reader reader(record.file, cache);
    record.library(reader, binder_);
    if (with_gpu_code) record.containers(reader);
  });
}

void Inspector::list_ahead(const std::string& root, const Sieves& sieves) {
  const auto tree = std::make_shared<Tree>(root, sieves, [this](const std::string& path) {
    if (is_named_like_a_library(path)) queue_file(path, true);
  });
  const std::lock_guard lock(mutex_);
  if (!trees_.emplace(root, tree).second) return;
  for (size_t count = 0; count < kHelpers; ++count) workers_.add([tree](Cache&) { tree->work(); });
}

void Inspector::stop() {
  std::unique_lock lock(mutex_);
  for (const auto& [root, tree] : std::exchange(trees_, {})) tree->abandon();
  lock.unlock();
  workers_.stop();
}

std::shared_ptr<Tree> Inspector::tree_of(const std::string& root, const Sieves& sieves) {
  const std::lock_guard lock(mutex_);
  auto& tree = trees_[root];
  if (!tree) tree = std::make_shared<Tree>(root, sieves);
  return tree;
}

Listing Inspector::list(const std::string& root, const Sieves& sieves,
                        const std::function<void()>& between_steps) {
  const auto tree = tree_of(root, sieves);
  for (bool is_first = true; !tree->work(Tree::Clock::now() + kStep); is_first = false) {
    between_steps();
    if (!is_first) continue;
    for (size_t count = 0; count < kHelpers; ++count) {
      workers_.add_in_front([tree](Cache&) { tree->work(); });
    }
    workers_.hire(kHelpers);
  }
  const std::lock_guard lock(mutex_);
  trees_.erase(root);
  return tree->take();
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
  return binder_->with_reader(record.file,
                              [&](Reader& reader) { return record.library(reader, binder_); });
}

Containers Inspector::containers(const std::string& path) {
  Record& record = record_of(path);
  return binder_->with_reader(record.file,
                              [&](Reader& reader) { return record.containers(reader); });
}

std::vector<bool> Inspector::find_strings(const std::string& path, const Names& needles) {
  Record& record = record_of(path);
  return binder_->with_reader(record.file, [&](Reader& reader) {
    return search_data(reader, record.sections(reader), needles);
  });
}

}  // namespace abicheck
