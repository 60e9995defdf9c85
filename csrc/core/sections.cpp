#include "sections.h"

#include <algorithm>

namespace abicheck {
namespace {

constexpr uint64_t kChunkBytes = 1 << 18;

// The compiler turns operations on these into SSE2 or NEON instructions.
using Lanes = char __attribute__((vector_size(16)));

Lanes lanes_at(const char* start) {
  Lanes lanes;
  std::memcpy(&lanes, start, sizeof(lanes));
  return lanes;
}

bool has(std::string_view text, std::string_view needle) {
  return memmem(text.data(), text.size(), needle.data(), needle.size()) != nullptr;
}

// Several times as fast as memmem: it compares three bytes of the needle at 64 places at once,
// and leaves memmem only the stretches in which all three fit.
bool contains(std::string_view text, std::string_view needle) {
  if (needle.empty()) return true;
  constexpr size_t kStretch = 4 * sizeof(Lanes);
  const size_t middle = needle.size() / 2, last = needle.size() - 1;
  size_t at = 0;
  for (; at + last + kStretch <= text.size(); at += kStretch) {
    Lanes fits{};
#pragma GCC unroll 4
    for (size_t lane = 0; lane < kStretch; lane += sizeof(Lanes)) {
      const char* start = text.data() + at + lane;
      fits |= (lanes_at(start) == needle[0]) & (lanes_at(start + middle) == needle[middle]) &
              (lanes_at(start + last) == needle[last]);
    }
    uint64_t halves[2];
    std::memcpy(halves, &fits, sizeof(halves));
    if ((halves[0] | halves[1]) && has(text.substr(at, kStretch + last), needle)) return true;
  }
  return has(text.substr(at), needle);
}

}  // namespace

Sections::Sections(Reader& reader) {
  const Bytes file(reader);
  const auto header = read_file_header(file);
  require(header.e_shoff != 0);
  const Bytes table = file.from(header.e_shoff);
  // Numbers too large for the file header are kept in the first section header.
  const auto first = table.at<Elf64_Shdr>();
  const uint64_t count = header.e_shnum ? header.e_shnum : first.sh_size;
  const uint64_t names_index = header.e_shstrndx == SHN_XINDEX ? first.sh_link : header.e_shstrndx;
  require(count <= limits::kSections && names_index < count);

  for (uint64_t index = 1; index < count; ++index) {
    const auto section = table.at<Elf64_Shdr>(index);
    if (section.sh_type != SHT_NOBITS && file.holds(section.sh_offset, section.sh_size)) {
      present_.push_back(section);
    }
  }
  const auto names = table.at<Elf64_Shdr>(names_index);
  require(names.sh_size <= limits::kSectionNamesBytes);
  names_ = file.range(names.sh_offset, names.sh_size);
}

std::optional<Range> Sections::find(std::string_view name) const {
  for (auto section = present_.rbegin(); section != present_.rend(); ++section) {
    if (section->sh_name >= names_.size()) continue;
    const auto text = std::string_view(names_).substr(section->sh_name, name.size() + 1);
    if (text.substr(0, text.find('\0')) == name) return Range{section->sh_offset, section->sh_size};
  }
  return std::nullopt;
}

std::vector<bool> search(Reader& reader, Range range, const std::vector<std::string>& needles) {
  require(reader.file().holds(range.offset, range.size));
  uint64_t overlap = 0;
  for (const auto& needle : needles) overlap = std::max<uint64_t>(overlap, needle.size());
  std::vector<bool> found(needles.size());
  size_t left = needles.size();
  for (uint64_t at = 0; at < range.size && left > 0; at += kChunkBytes) {
    const auto chunk =
        reader.borrow({range.offset + at, std::min(kChunkBytes + overlap, range.size - at)});
    for (size_t place = 0; place < needles.size(); ++place) {
      if (found[place] || !contains(chunk, needles[place])) continue;
      found[place] = true;
      --left;
    }
  }
  return found;
}

std::vector<bool> search_data(Reader& reader, const std::vector<std::string>& needles) {
  const auto data = Sections(reader).find(".rodata");
  require(data.has_value());
  return search(reader, {data->offset, std::min(data->size, limits::kSearchBytes)}, needles);
}

}  // namespace abicheck
