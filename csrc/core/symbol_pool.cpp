#include "symbol_pool.h"

#include <algorithm>

namespace abicheck {

std::vector<Symbol*> SymbolPool::add(const Imports& imports) {
  const auto& entries = imports.entries;
  std::vector<uint64_t> hashes;
  hashes.reserve(entries.size());
  for (const auto& entry : entries) {
    hashes.push_back(std::hash<std::string_view>{}(imports.name_of(entry)));
  }

  const std::lock_guard lock(mutex_);
  make_room(entries.size());
  std::map<const Version*, const Version*> shared{{nullptr, nullptr}};
  std::vector<const Version*> versions;
  versions.reserve(entries.size());
  for (size_t place = 0; place < entries.size(); ++place) {
    const auto [version, is_new] = shared.try_emplace(entries[place].version);
    if (is_new) version->second = add(*version->first);
    versions.push_back(version->second);
    hashes[place] += reinterpret_cast<uintptr_t>(version->second) / alignof(Version);
    __builtin_prefetch(&slots_[hashes[place] & (slots_.size() - 1)]);
  }

  std::vector<Symbol*> found;
  found.reserve(entries.size());
  for (size_t place = 0; place < entries.size(); ++place) {
    found.push_back(add(hashes[place], imports.name_of(entries[place]), versions[place]));
  }
  return found;
}

const Version* SymbolPool::add(const Version& version) {
  return &versions_.try_emplace({version.name, version.library}, version).first->second;
}

Symbol* SymbolPool::add(uint64_t hash, std::string_view name, const Version* version) {
  for (uint64_t at = hash;; ++at) {
    Slot& slot = slots_[at & (slots_.size() - 1)];
    if (!slot.symbol) {
      slot = {hash, &symbols_.emplace_back(Symbol{{keep(name), version, hash_gnu(name)}})};
      return slot.symbol;
    }
    if (slot.hash == hash && slot.symbol->version == version && slot.symbol->name == name) {
      return slot.symbol;
    }
  }
}

void SymbolPool::make_room(size_t more) {
  size_t count = std::max<size_t>(slots_.size(), 16);
  while (count / 4 * 3 < symbols_.size() + more) count *= 2;
  if (count == slots_.size()) return;
  std::vector<Slot> larger(count);
  for (const Slot& slot : slots_) {
    if (!slot.symbol) continue;
    uint64_t at = slot.hash;
    while (larger[at & (count - 1)].symbol) ++at;
    larger[at & (count - 1)] = slot;
  }
  slots_ = std::move(larger);
}

// Names are packed into pages that never outgrow their first capacity, so the views stay valid.
std::string_view SymbolPool::keep(std::string_view name) {
  constexpr size_t kPageBytes = 1 << 16;
  if (pages_.empty() || pages_.back().capacity() - pages_.back().size() < name.size()) {
    pages_.emplace_back().reserve(std::max(kPageBytes, name.size()));
  }
  const std::string_view page = pages_.back() += name;
  return page.substr(page.size() - name.size());
}

}  // namespace abicheck
