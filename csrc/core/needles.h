// Which of many short strings occur in a text, in one pass. logs/anchors.py is the same in
// Python.
#pragma once

#include <algorithm>
#include <bitset>
#include <cstdint>
#include <cstring>
#include <string_view>
#include <utility>
#include <vector>

namespace abicheck {

// The places in `needles` of those that occur. One of under four bytes is taken to occur.
inline std::vector<std::size_t> occurring(std::string_view text,
                                          const std::vector<std::string_view>& needles) {
  constexpr unsigned kBits = 17;
  constexpr std::size_t kStart = sizeof(std::uint32_t);
  const auto slot_of = [](const char* start) {
    std::uint32_t word;
    std::memcpy(&word, start, kStart);
    return (word * 2654435761U) >> (32 - kBits);
  };

  std::bitset<1 << kBits> taken;
  std::vector<std::pair<std::uint32_t, std::size_t>> by_slot;
  std::vector<bool> seen(needles.size());
  for (std::size_t place = 0; place < needles.size(); ++place) {
    seen[place] = needles[place].size() < kStart;
    if (!seen[place]) {
      by_slot.emplace_back(slot_of(needles[place].data()), place);
      taken.set(by_slot.back().first);
    }
  }
  std::sort(by_slot.begin(), by_slot.end());

  for (std::size_t at = 0; at + kStart <= text.size(); ++at) {
    const std::uint32_t slot = slot_of(text.data() + at);
    if (!taken[slot]) continue;
    auto next = std::lower_bound(by_slot.begin(), by_slot.end(), std::pair{slot, std::size_t{0}});
    for (; next != by_slot.end() && next->first == slot; ++next) {
      const std::string_view needle = needles[next->second];
      if (text.substr(at, needle.size()) == needle) seen[next->second] = true;
    }
  }

  std::vector<std::size_t> found;
  for (std::size_t place = 0; place < needles.size(); ++place) {
    if (seen[place]) found.push_back(place);
  }
  return found;
}

}  // namespace abicheck
