#include "exports.h"

#include "imports.h"

namespace abicheck {
namespace {

constexpr unsigned kFirstLaterVersion = 3;  // 0 and 1 mean no version, and 2 is the oldest
constexpr unsigned kBindableTypes = 1 << STT_NOTYPE | 1 << STT_OBJECT | 1 << STT_FUNC |
                                    1 << STT_COMMON | 1 << STT_TLS | 1 << STT_GNU_IFUNC;

uint32_t hash_sysv(std::string_view name) {
  uint32_t hash = 0;
  for (const char byte : name) {
    hash = (hash << 4) + static_cast<unsigned char>(byte);
    hash = (hash ^ (hash >> 24 & 0xf0)) & 0x0fffffff;
  }
  return hash;
}

bool is_definition(const Elf64_Sym& symbol) {
  const auto type = ELF64_ST_TYPE(symbol.st_info);
  return symbol.st_shndx != SHN_UNDEF && (kBindableTypes >> type & 1) &&
         (symbol.st_value != 0 || symbol.st_shndx == SHN_ABS || type == STT_TLS);
}

bool is_exported(const Elf64_Sym& symbol) {
  const auto binding = ELF64_ST_BIND(symbol.st_info);
  return (binding == STB_GLOBAL || binding == STB_WEAK || binding == STB_GNU_UNIQUE) &&
         !binds_locally(symbol);
}

}  // namespace

uint32_t hash_gnu(std::string_view name) {
  uint32_t hash = 5381;
  for (const char byte : name) hash = hash * 33 + static_cast<unsigned char>(byte);
  return hash;
}

Exports::Exports(const Headers& headers)
    : headers_(headers),
      symbols_(headers.table(DT_SYMTAB).value_or(kOutside)),
      strings_(headers.table(DT_STRTAB).value_or(kOutside)),
      version_numbers_(headers.version_numbers()),
      gnu_hash_(headers.table(DT_GNU_HASH)),
      sysv_hash_(headers.table(DT_HASH)) {}

void Exports::prepare(Reader& reader) try {
  if (gnu_hash_) read_filter(reader);
} catch (const Declined&) {
  // Each question will meet the same damage.
}

void Exports::read_filter(Reader& reader) {
  const Bytes table(reader, *gnu_hash_);
  gnu_ = table.at<GnuHashHeader>();
  if (gnu_.buckets == 0) return;
  const uint64_t words = gnu_.bloom_words, size = words * sizeof(uint64_t);
  require(words != 0 && (words & (words - 1)) == 0 && size <= limits::kTableBytes &&
          table.holds(sizeof(GnuHashHeader), size));
  std::vector<uint64_t> bloom(words);
  reader.copy({*gnu_hash_ + sizeof(GnuHashHeader), size}, bloom.data());
  bloom_ = std::move(bloom);
}

template <typename Visit>
void Exports::walk_gnu(uint32_t hash, Reader& reader, Visit visit) {
  if (bloom_.empty()) read_filter(reader);
  if (gnu_.buckets == 0 || !passes_filter(hash)) return;

  const Bytes table(reader, *gnu_hash_ + sizeof(GnuHashHeader) + bloom_.size() * sizeof(uint64_t));
  const uint64_t first = table.at<uint32_t>(hash % gnu_.buckets);
  if (first == 0) return;
  require(first >= gnu_.bias);
  for (uint64_t index = first;; ++index) {
    require(index - first < limits::kHashChain);
    const auto entry = table.at<uint32_t>(gnu_.buckets + index - gnu_.bias);
    if (((entry | 1) == (hash | 1) && visit(index)) || (entry & 1)) return;
  }
}

template <typename Visit>
void Exports::walk_sysv(uint32_t hash, Reader& reader, Visit visit) const {
  const Bytes table(reader, *sysv_hash_);
  const uint64_t buckets = table.at<uint32_t>();
  uint64_t index = buckets ? table.at<uint32_t>(2 + hash % buckets) : 0;
  for (uint64_t steps = 0; index != 0; ++steps) {
    require(steps < limits::kHashChain);
    if (visit(index)) return;
    index = table.at<uint32_t>(2 + buckets + index);
  }
}

// glibc's check_match.
bool Exports::search(const Wanted& wanted, Reader& reader) {
  bool exported = false, matched = false;
  unsigned later_versions = 0;
  const auto visit = [&](uint64_t index) {
    const auto symbol = Bytes(reader, symbols_).at<Elf64_Sym>(index);
    if (!is_definition(symbol) ||
        !Bytes(reader, strings_).has_string(symbol.st_name, wanted.name)) {
      return false;
    }
    const unsigned versym =
        version_numbers_ ? Bytes(reader, *version_numbers_).at<Elf64_Half>(index) : 0u;
    const unsigned number = versym & kVersionIndex;
    const bool hidden = versym & kVersionHidden;
    if (wanted.version) {
      const auto entry = headers_.versions.find(number);
      matched =
          entry == headers_.versions.end() ? !hidden : entry->second.name == wanted.version->name;
    } else {
      matched = number < kFirstLaterVersion;
      if (!matched && !hidden && later_versions++ == 0) exported = is_exported(symbol);
    }
    if (matched) exported = is_exported(symbol);
    return matched;
  };
  if (gnu_hash_) {
    walk_gnu(wanted.gnu_hash, reader, visit);
  } else if (sysv_hash_) {
    walk_sysv(hash_sysv(wanted.name), reader, visit);
  }
  return exported && (matched || later_versions == 1);
}

}  // namespace abicheck
