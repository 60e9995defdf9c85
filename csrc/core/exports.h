// Looks names up in a file's hash table, as python/abicheck/binary/elf_symbols.py does.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "headers.h"

namespace abicheck {

uint32_t hash_gnu(std::string_view name);

// A name and version that some file asks for.
struct Wanted {
  std::string_view name;
  const Version* version;  // null where it asks for none
  uint32_t gnu_hash;
};

// `headers` must outlive this. The Bloom filter stays in memory once it has been read, since it
// turns most names away. All else is read through the cache.
class Exports {
 public:
  explicit Exports(const Headers& headers);

  // Reads the filter now, which spares opening the file again for most questions.
  void prepare(Reader& reader);

  bool defines(const Wanted& wanted, Reader& reader) {
    return (bloom_.empty() || passes_filter(wanted.gnu_hash)) && search(wanted, reader);
  }

 private:
  struct GnuHashHeader {
    uint32_t buckets, bias, bloom_words, shift;
  };

  bool passes_filter(uint32_t hash) const {
    const uint64_t word = bloom_[hash / 64 & (gnu_.bloom_words - 1)];
    return word >> hash % 64 & word >> (hash >> gnu_.shift % 32) % 64 & 1;
  }

  bool search(const Wanted& wanted, Reader& reader);
  void read_filter(Reader& reader);

  // These call `visit` with each candidate's index until it returns true.
  template <typename Visit>
  void walk_gnu(uint32_t hash, Reader& reader, Visit visit);
  template <typename Visit>
  void walk_sysv(uint32_t hash, Reader& reader, Visit visit) const;

  const Headers& headers_;
  uint64_t symbols_, strings_;  // These five are file offsets.
  std::optional<uint64_t> version_numbers_, gnu_hash_, sysv_hash_;
  GnuHashHeader gnu_{};
  std::vector<uint64_t> bloom_;
};

}  // namespace abicheck
