// The headers of a 64-bit little-endian ELF file, as python/abicheck/binary/elf.py reads them.
#pragma once

#include <elf.h>

#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "bytes.h"

namespace abicheck {

struct Version {
  std::string name;
  std::optional<std::string> library;  // set for a required version
};

// Declines a file that is not 64-bit little-endian ELF.
Elf64_Ehdr read_file_header(Bytes file);

struct Headers {
  explicit Headers(Reader& reader);

  // The value of a dynamic tag, or 0.
  uint64_t value(int64_t tag) const;
  // The file offset of the address that a dynamic tag holds.
  std::optional<uint64_t> table(int64_t tag) const;
  // The offset of the symbols' version numbers, unless there are no versions to refer to.
  std::optional<uint64_t> version_numbers() const;

  Elf64_Ehdr header;
  std::vector<Elf64_Phdr> segments;
  std::optional<std::string> interpreter;
  std::vector<std::string> notes;
  std::vector<std::pair<int64_t, std::string>> string_tags;
  std::vector<std::pair<std::string, std::string>> version_needs;
  std::vector<std::string> version_definitions;
  std::map<unsigned, Version> versions;  // by index

 private:
  uint64_t offset_of(uint64_t address) const;
  void read_segments(Bytes file);
  void read_dynamic(Bytes file);
  void read_versions(Bytes file, Strings& strings);

  std::vector<Elf64_Dyn> dynamic_;
};

constexpr unsigned kVersionIndex = 0x7fff;
constexpr unsigned kVersionHidden = 0x8000;

}  // namespace abicheck
