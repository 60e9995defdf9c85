#include "sections.h"

#include <algorithm>

namespace abicheck {
namespace {

constexpr uint64_t kChunkBytes = 1 << 18;

// Looks for several needles at once, and reads only a sample of the text.
//
// If the shortest needle has 20 bytes, then wherever a needle lies it covers one of the 8-byte
// words that start at every 13th byte. So only those words are looked at, and a table of the
// needles' own words turns nearly all of them away.
class Sieve {
 public:
  explicit Sieve(const std::vector<std::string>& needles)
      : found(needles.size()), needles_(needles), left_(needles.size()) {
    size_t shortest = kLongestStep;
    for (const auto& needle : needles) shortest = std::min(shortest, needle.size());
    require(shortest > 0);
    const size_t width = std::clamp<size_t>((shortest + 1) / 2, 1, sizeof(uint64_t));
    mask_ = ~uint64_t{0} >> (64 - 8 * width);
    step_ = shortest - width + 1;
    for (size_t place = 0; place < needles.size(); ++place) {
      for (size_t offset = 0; offset < step_; ++offset) {
        const uint64_t word = word_at(needles[place], offset);
        samples_.push_back({word, place, offset});
        is_taken_[slot_of(word)] = true;
      }
    }
  }

  bool is_done() const { return left_ == 0; }

  void sift(std::string_view text) {
    const size_t step = step_;
    const uint64_t mask = mask_;
    size_t at = 0;
    for (uint64_t word; at + sizeof(word) <= text.size(); at += step) {
      std::memcpy(&word, text.data() + at, sizeof(word));
      if (is_taken_[slot_of(word & mask)]) compare(text, at);
    }
    for (; at < text.size(); at += step) compare(text, at);
  }

  std::vector<bool> found;

 private:
  static constexpr size_t kLongestStep = 64;
  static constexpr unsigned kSlotBits = 14;

  struct Sample {
    uint64_t word;
    size_t needle, offset;
  };

  static size_t slot_of(uint64_t word) { return word * 0x9e3779b97f4a7c15 >> (64 - kSlotBits); }

  uint64_t word_at(std::string_view text, size_t at) const {
    uint64_t word = 0;
    text.copy(reinterpret_cast<char*>(&word), sizeof(word), at);
    return word & mask_;
  }

  [[gnu::noinline]] void compare(std::string_view text, size_t at) {
    const uint64_t word = word_at(text, at);
    for (const Sample& sample : samples_) {
      if (sample.word != word || sample.offset > at || found[sample.needle]) continue;
      const std::string& needle = needles_[sample.needle];
      if (text.substr(at - sample.offset, needle.size()) != needle) continue;
      found[sample.needle] = true;
      --left_;
    }
  }

  const std::vector<std::string>& needles_;
  size_t left_, step_;
  uint64_t mask_;
  std::vector<Sample> samples_;
  bool is_taken_[1 << kSlotBits] = {};
};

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
  Sieve sieve(needles);
  for (uint64_t at = 0; at < range.size && !sieve.is_done(); at += kChunkBytes) {
    sieve.sift(
        reader.borrow({range.offset + at, std::min(kChunkBytes + overlap, range.size - at)}));
  }
  return sieve.found;
}

std::vector<bool> search_data(Reader& reader, const Sections& sections,
                              const std::vector<std::string>& needles) {
  const auto data = sections.find(".rodata");
  require(data.has_value());
  return search(reader, {data->offset, std::min(data->size, limits::kSearchBytes)}, needles);
}

}  // namespace abicheck
