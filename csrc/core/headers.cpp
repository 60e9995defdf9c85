#include "headers.h"

#include <algorithm>

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ && sizeof(void*) == 8,
              "records are copied from the file as they are");

namespace abicheck {
namespace {

bool holds_string(int64_t tag) {
  return tag == DT_NEEDED || tag == DT_FILTER || tag == DT_SONAME || tag == DT_RPATH ||
         tag == DT_RUNPATH;
}

// Visits version records. The loader ignores their stated count and follows the links.
template <typename Record, typename Visit>
void follow(Bytes at, Elf64_Word Record::* link, uint64_t& count, Visit visit) {
  while (true) {
    require(++count <= limits::kVersionRecords);
    const auto record = at.at<Record>();
    visit(at, record);
    if (record.*link == 0) return;
    at = at.from(record.*link);
  }
}

}  // namespace

Elf64_Ehdr read_file_header(Bytes file) {
  const auto header = file.at<Elf64_Ehdr>();
  const auto& ident = header.e_ident;
  require(std::memcmp(ident, ELFMAG, SELFMAG) == 0 && ident[EI_CLASS] == ELFCLASS64 &&
          ident[EI_DATA] == ELFDATA2LSB && ident[EI_VERSION] == EV_CURRENT);
  require(std::all_of(ident + EI_PAD, ident + EI_NIDENT, [](auto byte) { return byte == 0; }));
  return header;
}

Headers::Headers(Reader& reader) : header(read_file_header(Bytes(reader))) {
  if (header.e_type != ET_DYN && header.e_type != ET_EXEC) return;
  require(header.e_version == EV_CURRENT);
  read_segments(Bytes(reader));
  read_dynamic(Bytes(reader));
}

uint64_t Headers::value(int64_t tag) const {
  for (auto entry = dynamic_.rbegin(); entry != dynamic_.rend(); ++entry) {
    if (entry->d_tag == tag) return entry->d_un.d_val;
  }
  return 0;
}

std::optional<uint64_t> Headers::table(int64_t tag) const {
  const auto has_tag = [tag](const Elf64_Dyn& entry) { return entry.d_tag == tag; };
  if (std::none_of(dynamic_.begin(), dynamic_.end(), has_tag)) return std::nullopt;
  return offset_of(value(tag));
}

std::optional<uint64_t> Headers::version_numbers() const {
  return versions.empty() ? std::nullopt : table(DT_VERSYM);
}

// A later segment is mapped over an earlier one.
uint64_t Headers::offset_of(uint64_t address) const {
  for (auto s = segments.rbegin(); s != segments.rend(); ++s) {
    if (s->p_type == PT_LOAD && address >= s->p_vaddr && address - s->p_vaddr < s->p_filesz) {
      return s->p_offset + (address - s->p_vaddr);
    }
  }
  return kOutside;
}

void Headers::read_segments(Bytes file) {
  require(header.e_phentsize == sizeof(Elf64_Phdr) && header.e_phnum <= limits::kProgramHeaders);
  bool loadable = false;
  for (uint64_t index = 0; index < header.e_phnum; ++index) {
    const auto segment = file.from(header.e_phoff).at<Elf64_Phdr>(index);
    segments.push_back(segment);
    if (segment.p_filesz == 0) continue;
    const bool inside = file.holds(segment.p_offset, segment.p_filesz);
    if (segment.p_type == PT_LOAD) {
      require(inside);
      loadable = true;
    } else if (segment.p_type == PT_INTERP && !interpreter) {
      interpreter = file.string(segment.p_offset);
    } else if (segment.p_type == PT_NOTE && segment.p_align == 8 && inside &&
               segment.p_filesz <= limits::kNoteBytes) {
      notes.push_back(file.range(segment.p_offset, segment.p_filesz));
    }
  }
  require(loadable);
}

void Headers::read_dynamic(Bytes file) {
  const auto segment = std::find_if(segments.rbegin(), segments.rend(), [](const Elf64_Phdr& s) {
    return s.p_type == PT_DYNAMIC && s.p_filesz != 0;
  });
  if (segment == segments.rend()) return require(header.e_type == ET_EXEC);

  const Bytes entries = file.from(offset_of(segment->p_vaddr));
  for (auto entry = entries.at<Elf64_Dyn>(); entry.d_tag != DT_NULL;
       entry = entries.at<Elf64_Dyn>(dynamic_.size())) {
    dynamic_.push_back(entry);
    require(dynamic_.size() <= limits::kDynamicTags);
  }
  require(table(DT_STRTAB) && table(DT_SYMTAB));
  Strings strings(file.from(*table(DT_STRTAB)));
  for (const auto& entry : dynamic_) {
    if (holds_string(entry.d_tag)) string_tags.emplace_back(entry.d_tag, strings[entry.d_un.d_val]);
  }
  read_versions(file, strings);
}

void Headers::read_versions(Bytes file, Strings& strings) {
  uint64_t count = 0;
  if (const auto start = table(DT_VERNEED)) {
    const Bytes needs = file.from(*start);
    require(needs.at<Elf64_Verneed>().vn_version == VER_NEED_CURRENT);
    follow(needs, &Elf64_Verneed::vn_next, count, [&](Bytes at, const Elf64_Verneed& need) {
      follow(at.from(need.vn_aux), &Elf64_Vernaux::vna_next, count, [&](Bytes, const auto& aux) {
        const auto library = strings[need.vn_file];
        const auto name = strings[aux.vna_name];
        versions[aux.vna_other & kVersionIndex] = {name, library};
        if (!(aux.vna_flags & VER_FLG_WEAK)) version_needs.emplace_back(library, name);
      });
    });
  }
  if (const auto start = table(DT_VERDEF)) {
    const Bytes definitions = file.from(*start);
    follow(definitions, &Elf64_Verdef::vd_next, count, [&](Bytes at, const Elf64_Verdef& record) {
      const auto name = strings[at.from(record.vd_aux).at<Elf64_Verdaux>().vda_name];
      if (!(record.vd_flags & VER_FLG_BASE)) versions[record.vd_ndx & kVersionIndex] = {name, {}};
      version_definitions.push_back(name);
    });
  }
}

}  // namespace abicheck
