// The headers of a file's fat binaries, as python/abicheck/binary/fatbin.py reads them.
#pragma once

#include <tuple>
#include <utility>
#include <vector>

#include "sections.h"

namespace abicheck {

// An entry's kind, its ISA's minor and major number, its architecture and its flags.
using Form = std::tuple<uint16_t, uint16_t, uint16_t, uint32_t, uint64_t>;

// Each distinct set of forms with the number of containers that hold it, in the file's order.
using Containers = std::vector<std::pair<std::vector<Form>, uint64_t>>;

// Declines any damage.
Containers read_containers(Reader& reader, const Sections& sections);

}  // namespace abicheck
