// What a file's relocations ask of other files, as python/abicheck/binary/elf_symbols.py reads it.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "headers.h"

namespace abicheck {

// `headers` must outlive this.
struct Imports {
  struct Entry {
    uint64_t name_at, name_size;
    const Version* version;  // null where it asks for none
  };

  Imports(const Headers& headers, Reader& reader);

  std::string_view name_of(const Entry& entry) const {
    return std::string_view(names_).substr(entry.name_at, entry.name_size);
  }

  std::vector<Entry> entries;  // in the order of the symbol table
  bool uses_static_tls = false;

 private:
  void read_names(Bytes table);

  std::string names_;
};

inline bool binds_locally(const Elf64_Sym& symbol) {
  const auto visibility = ELF64_ST_VISIBILITY(symbol.st_other);
  return visibility == STV_HIDDEN || visibility == STV_INTERNAL;
}

}  // namespace abicheck
