// Binds the imports of libraries against a scope, and remembers what it found.
#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "symbol_pool.h"

namespace abicheck {

class Binder;

// An ELF file whose headers and imports have been read.
struct Library {
  Library(Reader& reader, std::shared_ptr<Binder> owner);
  Library(const Library&) = delete;
  Library& operator=(const Library&) = delete;

  const std::shared_ptr<Binder> binder;
  const File file;
  const Headers headers;
  // These two are empty if the relocations or their symbols were declined.
  std::optional<std::vector<Symbol*>> imports;
  std::optional<bool> uses_static_tls;

 private:
  friend class Binder;
  Exports exports_;
  // The serials of files that together define all of `imports`, once such files are known.
  std::optional<std::vector<uint64_t>> suppliers_;
};

// Any thread may call it.
class Binder {
 public:
  // The imports of one library that nothing defines. It is empty if the imports were declined.
  using Unresolved = std::optional<std::vector<Symbol*>>;

  explicit Binder(Cache cache) : cache_(std::move(cache)) {}

  // Any library may meet any other in a scope, so all that live at one time share a binder.
  static std::shared_ptr<Binder> shared();

  // One answer for each of `users`. A damaged library in `scope` merely fails to define.
  std::vector<Unresolved> unresolved(const std::vector<Library*>& users,
                                     const std::vector<Library*>& scope);
  bool defines(Library& library, std::string_view name, const Version* version);
  bool refers_to(Library& library, std::string_view name);  // It imports or defines it.

  // Calls `use` with a reader of `file` that goes through the binder's own cache.
  template <typename Use>
  auto with_reader(const File& file, Use use) {
    const std::lock_guard lock(mutex_);
    Reader reader(file, cache_);
    return use(reader);
  }

  SymbolPool pool;

 private:
  void search(Library& provider, std::vector<Symbol*>& sought);

  std::mutex mutex_;
  Cache cache_;
  uint64_t round_ = 0;
};

}  // namespace abicheck
