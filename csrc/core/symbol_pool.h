// One record for each distinct symbol that any file imports.
//
// The modules of an environment import the same symbols over and over. Because they share the
// record, a definition that was found for one of them is known to all.
#pragma once

#include <deque>
#include <map>
#include <mutex>

#include "exports.h"
#include "imports.h"

namespace abicheck {

struct Symbol : Wanted {
  // These two belong to the binder, and are guarded by its lock.
  uint64_t definer = 0;    // the serial of the file in which it was last found
  uint64_t sought_in = 0;  // the last round of binding that searched for it
};

// Any thread may add to it. Records never move, and live as long as the pool.
class SymbolPool {
 public:
  // Returns the record of each import, in their order.
  std::vector<Symbol*> add(const Imports& imports);

 private:
  // The index is a flat hash table. With std::unordered_set, following its links was the largest
  // single cost of a scan.
  struct Slot {
    uint64_t hash = 0;
    Symbol* symbol = nullptr;
  };

  const Version* add(const Version& version);
  Symbol* add(uint64_t hash, std::string_view name, const Version* version);
  void make_room(size_t more);
  std::string_view keep(std::string_view name);

  std::mutex mutex_;
  std::map<std::pair<std::string, std::optional<std::string>>, Version> versions_;
  std::deque<Symbol> symbols_;
  std::vector<Slot> slots_;  // Their number is a power of two, and a quarter or more are free.
  std::deque<std::string> pages_;
};

}  // namespace abicheck
