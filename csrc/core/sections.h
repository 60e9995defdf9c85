// Section headers and searches in a file, as python/abicheck/binary/sections.py has them.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "headers.h"

namespace abicheck {

class Sections {
 public:
  explicit Sections(Reader& reader);

  // The last section of this name that has bytes in the file.
  std::optional<Range> find(std::string_view name) const;

 private:
  std::vector<Elf64_Shdr> present_;
  std::string names_;
};

// For each needle, whether it occurs in that range of the file. An empty one is declined.
std::vector<bool> search(Reader& reader, Range range, const std::vector<std::string>& needles);

// The same for the read-only data. A file without a `.rodata` section is declined.
std::vector<bool> search_data(Reader& reader, const Sections& sections,
                              const std::vector<std::string>& needles);

}  // namespace abicheck
