#include "binder.h"

#include <algorithm>

namespace abicheck {
namespace {

// 256 blocks, which hold the tables that one closure is searched in.
constexpr size_t kCacheSets = 64;

// A set of files, by their serials.
class FileSet {
 public:
  bool has(uint64_t serial) const { return serial < members_.size() && members_[serial]; }

  // Returns whether it is new.
  bool add(uint64_t serial) {
    if (has(serial)) return false;
    if (serial >= members_.size()) members_.resize(2 * serial + 1);
    return members_[serial] = true;
  }

 private:
  std::vector<bool> members_;
};

std::vector<uint64_t> definers_of(const std::vector<Symbol*>& symbols) {
  std::vector<uint64_t> found;
  FileSet seen;
  for (Symbol* symbol : symbols) {
    if (seen.add(symbol->definer)) found.push_back(symbol->definer);
  }
  return found;
}

}  // namespace

Library::Library(Reader& reader, std::shared_ptr<Binder> owner)
    : binder(std::move(owner)), file(reader.file()), headers(reader), exports_(headers) {
  try {
    const Imports found(headers, reader);
    imports = binder->pool.add(found);
    uses_static_tls = found.uses_static_tls;
  } catch (const Declined&) {
    // Such a file can still define symbols for others.
  }
  exports_.prepare(reader);
}

std::shared_ptr<Binder> Binder::shared() {
  static std::mutex mutex;
  static std::weak_ptr<Binder> current;
  const std::lock_guard lock(mutex);
  auto binder = current.lock();
  if (!binder) current = binder = std::make_shared<Binder>(Cache(kBlockBits, kCacheSets));
  return binder;
}

// Only whether a definition exists matters here, and not which one the loader would take. So what
// was found in one scope holds in every other scope that has the same file, in any order.
std::vector<Binder::Unresolved> Binder::unresolved(const std::vector<Library*>& users,
                                                   const std::vector<Library*>& scope) {
  const std::lock_guard lock(mutex_);
  ++round_;
  FileSet present;
  for (const Library* provider : scope) present.add(provider->file.serial);
  const auto is_settled = [&](const Library* user) {
    return user->suppliers_ && std::all_of(user->suppliers_->begin(), user->suppliers_->end(),
                                           [&](uint64_t serial) { return present.has(serial); });
  };

  std::vector<Symbol*> sought;
  for (const Library* user : users) {
    if (!user->imports || is_settled(user)) continue;
    for (Symbol* symbol : *user->imports) {
      if (present.has(symbol->definer) || symbol->sought_in == round_) continue;
      symbol->sought_in = round_;
      sought.push_back(symbol);
    }
  }
  for (Library* provider : scope) search(*provider, sought);

  std::vector<Unresolved> answers;
  for (Library* user : users) {
    auto& missing = answers.emplace_back();
    if (!user->imports) continue;
    missing.emplace();
    if (is_settled(user)) continue;
    for (Symbol* symbol : *user->imports) {
      if (!present.has(symbol->definer)) missing->push_back(symbol);
    }
    if (missing->empty()) user->suppliers_ = definers_of(*user->imports);
  }
  return answers;
}

// Takes the symbols that `provider` defines out of `sought`.
void Binder::search(Library& provider, std::vector<Symbol*>& sought) {
  Reader reader(provider.file, cache_);
  const auto is_found = [&](Symbol* symbol) {
    try {
      if (!provider.exports_.defines(*symbol, reader)) return false;
    } catch (const Declined&) {
      return false;
    }
    symbol->definer = provider.file.serial;
    return true;
  };
  sought.erase(std::remove_if(sought.begin(), sought.end(), is_found), sought.end());
}

bool Binder::refers_to(Library& library, std::string_view name) {
  require(library.imports.has_value());
  const auto is_named = [&](const Symbol* symbol) { return symbol->name == name; };
  return std::any_of(library.imports->begin(), library.imports->end(), is_named) ||
         defines(library, name, nullptr);
}

bool Binder::defines(Library& library, std::string_view name, const Version* version) {
  return with_reader(library.file, [&](Reader& reader) {
    return library.exports_.defines({name, version, hash_gnu(name)}, reader);
  });
}

}  // namespace abicheck
