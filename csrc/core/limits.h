// The numbers of python/abicheck/binary/limits.py, which explains them.
#pragma once

#include <cstdint>

namespace abicheck::limits {

constexpr uint64_t kProgramHeaders = 512;
constexpr uint64_t kDynamicTags = 4096;
constexpr uint64_t kVersionRecords = 4096;
constexpr uint64_t kRelocations = 1 << 23;
constexpr uint64_t kReferences = 1 << 21;
constexpr uint64_t kImports = 1 << 18;
constexpr uint64_t kHashChain = 1024;
constexpr uint64_t kNameBytes = 1 << 19;
constexpr uint64_t kStringBytes = 1 << 25;
constexpr uint64_t kTableBytes = 1 << 29;
constexpr uint64_t kNoteBytes = 4096;
constexpr uint64_t kSections = 1 << 18;
constexpr uint64_t kSectionNamesBytes = 1 << 25;
constexpr uint64_t kSearchBytes = 1 << 28;
constexpr uint64_t kFatbinHeaders = 1 << 19;

}  // namespace abicheck::limits
