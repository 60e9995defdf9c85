// Feeds damaged copies of real ELF files to the native reader. Built and started by `run`.
//
// Some inputs are read twice, through caches with very different blocks, and the answers must
// agree. That catches a read beyond a block's valid bytes, which no sanitizer sees.
#include <sanitizer/common_interface_defs.h>
#include <sys/mman.h>
#include <unistd.h>

#include <chrono>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <iterator>
#include <random>
#include <set>
#include <sstream>
#include <string>

#include "inspector.h"
#include "sections.h"

namespace {

using namespace abicheck;
using Content = std::vector<char>;

constexpr uint64_t kEdges[] = {0,          1,          0x7f,       0x8000,     0xffff,
                               0x7fffffff, 0xffffffff, 1ull << 32, 1ull << 63, ~0ull};

constexpr uint64_t kInputsPerListing = 4096;

Content current;
std::string crash_path;

void save_crash() {
  std::ofstream(crash_path, std::ios::binary)
      .write(current.data(), static_cast<std::streamsize>(current.size()));
  std::cerr << "The input is in " << crash_path << "\n";
}

void check(bool condition, const char* what) {
  if (condition) return;
  std::cerr << "fuzz: " << what << "\n";
  save_crash();
  std::_Exit(1);
}

// The reader takes paths, so the input goes into a file in memory.
class MemoryFile {
 public:
  explicit MemoryFile(const Content& content) : descriptor_(memfd_create("input", 0)) {
    const auto size = static_cast<ssize_t>(content.size());
    check(write(descriptor_, content.data(), content.size()) == size, "cannot store the input");
  }
  ~MemoryFile() { close(descriptor_); }

  std::string path() const { return "/proc/self/fd/" + std::to_string(descriptor_); }
  void shrink(size_t size) const {
    check(ftruncate(descriptor_, static_cast<off_t>(size)) == 0, "cannot shorten the input");
  }

 private:
  int descriptor_;
};

// Writes down each answer, or that it was declined.
class Transcript {
 public:
  template <typename Question>
  bool ask(Question question) {
    try {
      question();
      return true;
    } catch (const Declined&) {
      out << "declined;";
      return false;
    }
  }

  void add(const std::optional<std::vector<Symbol*>>& symbols) {
    require(symbols.has_value());
    for (const Symbol* symbol : *symbols) {
      out << symbol->name << '@' << (symbol->version ? symbol->version->name : "") << ';';
    }
  }

  void add(const Containers& containers) {
    for (const auto& [forms, count] : containers) {
      for (const Form& form : forms) out << std::get<0>(form) << '_' << std::get<3>(form) << ',';
      out << count << ';';
    }
  }

  void add(Library& library) {
    const Headers& headers = library.headers;
    out << headers.interpreter.value_or("") << library.uses_static_tls.value_or(false);
    for (const auto& note : headers.notes) out << note;
    for (const auto& [tag, text] : headers.string_tags) out << text;
    for (const auto& [index, version] : headers.versions) out << version.name;
    ask([&] { add(library.imports); });
    // The second and third scope meet what the first left behind.
    for (const auto& scope : {std::vector{&library}, {}, {&library}}) {
      ask([&] { add(library.binder->unresolved({&library}, scope)[0]); });
    }
    const Version second{"V2", std::nullopt};
    for (const auto name : {"oldest", "later", "local_data", "absent"}) {
      ask([&] { out << library.binder->defines(library, name, nullptr); });
      ask([&] { out << library.binder->defines(library, name, &second); });
    }
  }

  std::ostringstream out;
};

// Compares the sampling search with a plain one, for needles that are cut from the input.
void check_search(Reader& reader, std::mt19937_64& random) {
  const std::string_view whole(current.data(), current.size());
  if (whole.empty()) return;
  const auto any_part = [&](size_t most) {
    return whole.substr(random() % whole.size(), 1 + random() % most);
  };
  const auto text = any_part(whole.size());
  const std::vector<std::string> needles{std::string(any_part(30)), std::string(any_part(100))};
  const auto offset = static_cast<uint64_t>(text.data() - whole.data());
  const auto found = search(reader, {offset, text.size()}, needles);
  for (size_t place = 0; place < needles.size(); ++place) {
    check(found[place] == (text.find(needles[place]) != text.npos), "a search went wrong");
  }
}

Containers containers_in(Reader& reader) { return read_containers(reader, Sections(reader)); }

// Returns whether the headers were accepted. `meanwhile` is called once they have been read.
template <typename Meanwhile>
bool read_all(const File& file, Cache cache, Transcript& answers, Meanwhile meanwhile) {
  const auto binder = std::make_shared<Binder>(std::move(cache));
  std::unique_ptr<Library> library;
  answers.ask([&] {
    library = binder->with_reader(
        file, [&](Reader& reader) { return std::make_unique<Library>(reader, binder); });
  });
  meanwhile();
  if (library) answers.add(*library);
  if (library) answers.ask([&] { answers.out << binder->refers_to(*library, "puts"); });
  answers.ask([&] { answers.add(binder->with_reader(file, containers_in)); });
  answers.ask([&] {
    const auto find = [](Reader& reader) {
      return search_data(reader, Sections(reader), {"needle", "absent"});
    };
    for (const bool found : binder->with_reader(file, find)) answers.out << found;
  });
  return library != nullptr;
}

// Has threads read copies of the input, while this thread asks for the same ones.
void check_reading_ahead(const MemoryFile& input) {
  const MemoryFile copies[] = {MemoryFile(current), MemoryFile(current), MemoryFile(current)};
  const std::vector paths{input.path(), copies[0].path(), copies[1].path(), copies[2].path()};
  Inspector inspector(Binder::shared());
  inspector.read_ahead(paths);
  inspector.work_ahead(2);
  std::optional<std::string> first;
  for (const auto& path : paths) {
    Transcript answers;
    answers.ask([&] { answers.add(*inspector.library(path)); });
    answers.ask([&] { answers.add(inspector.containers(path)); });
    if (!first) first = answers.out.str();
    check(answers.out.str() == *first, "copies of one file got different answers");
  }
}

// Compares the listing of a tree of random names, made by several threads, with the C++ library's.
void check_listing(std::mt19937_64& random) {
  namespace fs = std::filesystem;
  std::string root = fs::temp_directory_path() / "abicheck-fuzz-XXXXXX";
  check(mkdtemp(root.data()), "cannot make a folder");
  Names folders{root};
  for (auto left = random() % 400; left > 0; --left) {
    std::string name(1 + random() % 255, '\0');
    for (char& letter : name) letter = static_cast<char>('0' + random() % (256 - '0'));
    const std::string path = folders[random() % folders.size()] + "/" + name;
    if (fs::exists(path)) continue;
    if (random() % 4 == 0 && path.size() < 2000 && fs::create_directory(path)) {
      folders.push_back(path);
    } else {
      std::ofstream{path};
    }
  }
  std::multiset<std::string> expected{root};
  for (const auto& entry : fs::recursive_directory_iterator(root)) expected.insert(entry.path());

  const Sieves everything{{""}, {}};
  Inspector inspector(Binder::shared());
  inspector.list_ahead(root, everything);
  inspector.work_ahead(random() % 5);
  if (random() % 4 == 0) inspector.stop();
  const Listing listing = inspector.list(root, everything, [] {});
  fs::remove_all(root);
  std::multiset found(listing.entered.begin(), listing.entered.end());
  found.insert(listing.others.begin(), listing.others.end());
  check(found == expected, "a listing went wrong");
}

bool exercise(std::mt19937_64& random) {
#ifdef __SANITIZE_THREAD__
  constexpr uint64_t kInputsPerReadAhead = 1;
#else
  constexpr uint64_t kInputsPerReadAhead = 256;
#endif
  const MemoryFile input(current);
  const File file(input.path());
  Transcript large, small, shrunk;
  const bool accepted = read_all(file, Cache(14, 1), large, [] {});
  if (random() % 4 == 0) {
    read_all(file, Cache(7, 2), small, [] {});
    check(large.out.str() == small.out.str(), "the answers depend on the size of a block");
    Cache cache(7, 1);
    Reader reader(file, cache);
    check_search(reader, random);
  }
  if (random() % kInputsPerReadAhead == 0) check_reading_ahead(input);
  if (random() % 16 == 0) {
    read_all(file, Cache(7, 1), shrunk, [&] { input.shrink(random() % (current.size() + 1)); });
  }
  return accepted;
}

Content mutate(const Content& seed, std::mt19937_64& random) {
  const size_t size = random() % 16 == 0 ? random() % seed.size() : seed.size();
  Content file(seed.data(), seed.data() + size);
  for (auto edits = 1 + random() % 8; edits > 0 && size >= 8; --edits) {
    const size_t width = size_t{1} << random() % 4;
    const size_t at = random() % (size / width) * width;
    uint64_t old = 0;
    std::memcpy(&old, &file[at], width);
    const uint64_t choices[] = {random(), kEdges[random() % std::size(kEdges)],
                                old + random() % 64 - 32, size - random() % 64};
    std::memcpy(&file[at], &choices[random() % std::size(choices)], width);
  }
  return file;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 6) {
    std::cerr << "usage: fuzz SEED RUNS SECONDS CRASH-FILE ELF...\n";
    return 2;
  }
  std::mt19937_64 random(std::stoull(argv[1]));
  const auto runs = std::stoull(argv[2]);
  const auto end = std::chrono::steady_clock::now() + std::chrono::seconds(std::stoll(argv[3]));
  crash_path = argv[4];
  __sanitizer_set_death_callback(save_crash);

  std::vector<Content> seeds;
  for (int i = 5; i < argc; ++i) {
    std::ifstream stream(argv[i], std::ios::binary);
    current.assign(std::istreambuf_iterator<char>(stream), {});
    if (!exercise(random)) {
      std::cerr << argv[i] << " is not a sound 64-bit ELF file\n";
      return 2;
    }
    seeds.push_back(current);
  }

  uint64_t done = 0, accepted = 0;
  for (; done < runs && std::chrono::steady_clock::now() < end; ++done) {
    current = mutate(seeds[done % seeds.size()], random);
    accepted += exercise(random);
    if (done % kInputsPerListing == 0) check_listing(random);
  }
  std::cout << "fuzz: seed " << argv[1] << ", " << done << " inputs, " << accepted
            << " past the headers, no fault\n";
}
