#include "imports.h"

#include <algorithm>

namespace abicheck {
namespace {

bool is_import(const Elf64_Sym& symbol) {
  const auto binding = ELF64_ST_BIND(symbol.st_info);
  return symbol.st_shndx == SHN_UNDEF && binding != STB_LOCAL && binding != STB_WEAK &&
         !binds_locally(symbol);
}

bool is_static_tls(unsigned machine, uint64_t type) {
  return (machine == EM_X86_64 && (type == R_X86_64_TPOFF64 || type == R_X86_64_TPOFF32)) ||
         (machine == EM_AARCH64 && type == R_AARCH64_TLS_TPREL) ||
         (machine == EM_386 && (type == R_386_TLS_TPOFF || type == R_386_TLS_TPOFF32));
}

// For each symbol, the types of the relocations that refer to it. A library has up to millions of
// relocations but only a dozen types, so each type gets one bit when it is first met.
class References {
 public:
  using Types = uint16_t;

  References(const Headers& headers, Reader& reader) {
    const auto read = [&](int64_t tag, int64_t size_tag, uint64_t relative, uint64_t width) {
      if (const auto table = headers.table(tag)) {
        add_table(reader, *table, relative, headers.value(size_tag) / width, width);
      }
    };
    read(DT_RELA, DT_RELASZ, headers.value(DT_RELACOUNT), sizeof(Elf64_Rela));
    read(DT_REL, DT_RELSZ, headers.value(DT_RELCOUNT), sizeof(Elf64_Rel));
    read(DT_JMPREL, DT_PLTRELSZ, 0,
         headers.value(DT_PLTREL) == DT_REL ? sizeof(Elf64_Rel) : sizeof(Elf64_Rela));
  }

  template <typename Test>
  Types types_where(Test test) const {
    unsigned found = 0;
    for (size_t bit = 0; bit < types_.size(); ++bit) found |= test(types_[bit]) ? 1u << bit : 0;
    return static_cast<Types>(found);
  }

  std::vector<Types> by_symbol;

 private:
  static constexpr uint64_t kRowsPerRead = 1 << 13;

  void add_table(Reader& reader, uint64_t table, uint64_t first, uint64_t count, uint64_t width) {
    if (count <= first) return;
    require(count - first <= limits::kRelocations && reader.file().holds(table, count * width));
    for (; first < count; first += kRowsPerRead) {
      const uint64_t size = std::min(kRowsPerRead, count - first) * width;
      const auto rows = reader.borrow({table + first * width, size});
      for (uint64_t at = offsetof(Elf64_Rel, r_info); at < size; at += width) {
        uint64_t info;
        std::memcpy(&info, &rows[at], sizeof(info));
        if (info != last_info_) add(info);
      }
    }
  }

  void add(uint64_t info) {
    last_info_ = info;
    const uint64_t symbol = ELF64_R_SYM(info);
    if (symbol >= by_symbol.size()) {
      require(symbol < limits::kReferences);
      by_symbol.resize(std::max(symbol + 1, 2 * by_symbol.size()));
    }
    const Types bit = bit_of(ELF64_R_TYPE(info));
    // The Python reader also counts the pair of symbol 0 and type 0, which is passed over here.
    if (!(by_symbol[symbol] & bit)) require(++pairs_ < limits::kReferences);
    by_symbol[symbol] |= bit;
  }

  Types bit_of(uint64_t type) {
    size_t bit = 0;
    while (bit < types_.size() && types_[bit] != type) ++bit;
    if (bit == types_.size()) {
      require(bit < 8 * sizeof(Types));
      types_.push_back(type);
    }
    return static_cast<Types>(1u << bit);
  }

  std::vector<uint64_t> types_;
  uint64_t last_info_ = 0, pairs_ = 0;
};

}  // namespace

Imports::Imports(const Headers& headers, Reader& reader) {
  const References references(headers, reader);
  const auto real = references.types_where([](uint64_t type) { return type != 0; });
  const auto static_tls = references.types_where(
      [&](uint64_t type) { return is_static_tls(headers.header.e_machine, type); });
  const auto& by_symbol = references.by_symbol;
  if (by_symbol.empty()) return;
  uses_static_tls = by_symbol[0] & static_tls;

  const Bytes symbols(reader, headers.table(DT_SYMTAB).value_or(kOutside));
  const auto numbers = headers.version_numbers();
  for (uint64_t index = 1; index < by_symbol.size(); ++index) {
    if (!(by_symbol[index] & real)) continue;
    const auto symbol = symbols.at<Elf64_Sym>(index);
    if (by_symbol[index] & static_tls && symbol.st_shndx != SHN_UNDEF) uses_static_tls = true;
    if (!is_import(symbol)) continue;
    require(entries.size() < limits::kImports);
    const unsigned number = numbers ? Bytes(reader, *numbers).at<Elf64_Half>(index) : 0u;
    const auto version = headers.versions.find(number & kVersionIndex);
    entries.push_back(
        {symbol.st_name, 0, version == headers.versions.end() ? nullptr : &version->second});
  }
  read_names(Bytes(reader, headers.table(DT_STRTAB).value_or(kOutside)));
}

// The names are read in the order of the file, so that no block is read twice. Each entry's
// `name_at` is an offset into `table` before, and into `names_` afterwards.
void Imports::read_names(Bytes table) {
  std::vector<uint64_t> order;  // An offset in the upper half, and the entry's place in the lower.
  order.reserve(entries.size());
  for (const Entry& entry : entries) order.push_back(entry.name_at << 32 | order.size());
  std::sort(order.begin(), order.end());

  Strings total(table);
  for (const uint64_t item : order) {
    Entry& entry = entries[item & 0xffffffff];
    entry.name_at = names_.size();
    entry.name_size = table.append_string(item >> 32, names_);
    total.charge(entry.name_size);
    if (const Version* version = entry.version) {
      total.charge(version->name.size() + (version->library ? version->library->size() : 0));
    }
  }
}

}  // namespace abicheck
