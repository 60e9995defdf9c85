// abicheck._core: the Python face of the reader. python/abicheck/_core.pyi has the signatures.
#include <cxxabi.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <cstdlib>
#include <memory>

#include "inspector.h"
#include "needles.h"
#include "sections.h"

namespace py = pybind11;

namespace abicheck {
namespace {

// Runs `work` without the GIL, and hands its result to `convert`. A refusal becomes None.
template <typename Work, typename Convert>
py::object answer(Work work, Convert convert) {
  std::optional<decltype(work())> result;
  try {
    const py::gil_scoped_release released;
    result = work();
  } catch (const Declined&) {
    return py::none();
  }
  return convert(*result);
}

template <typename Work>
py::object answer(Work work) {
  return answer(work, [](const auto& result) { return py::cast(result); });
}

py::object text(std::optional<std::string_view> bytes) {
  if (!bytes) return py::none();
  PyObject* decoded =
      PyUnicode_DecodeUTF8(bytes->data(), py::ssize_t_cast(bytes->size()), "surrogateescape");
  if (!decoded) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(decoded);
}

// The names of libraries and versions recur in every file, and are looked up again and again.
py::object shared_text(std::string_view bytes) {
  PyObject* decoded = text(bytes).release().ptr();
  PyUnicode_InternInPlace(&decoded);
  return py::reinterpret_steal<py::object>(decoded);
}

template <typename Items, typename Convert>
py::list listed(const Items& items, Convert convert) {
  py::list list;
  for (const auto& item : items) list.append(convert(item));
  return list;
}

py::tuple import_tuple(const Symbol* symbol) {
  if (!symbol->version) return py::make_tuple(text(symbol->name), py::none(), py::none());
  return py::make_tuple(text(symbol->name), text(symbol->version->name),
                        text(symbol->version->library));
}

py::object import_list(const std::optional<std::vector<Symbol*>>& symbols) {
  return symbols ? py::object(listed(*symbols, import_tuple)) : py::none();
}

py::tuple segment_tuple(const Elf64_Phdr& s) {
  return py::make_tuple(s.p_type, s.p_flags, s.p_offset, s.p_vaddr, s.p_filesz, s.p_memsz,
                        s.p_align);
}

// The fields of elf_facts.Facts, in order.
py::tuple facts(const Library& library) {
  const Headers& h = library.headers;
  return py::make_tuple(
      64, true, h.header.e_ident[EI_OSABI], h.header.e_type, h.header.e_machine,
      listed(h.segments, segment_tuple), text(h.interpreter),
      listed(h.notes, [](const auto& note) { return py::bytes(note); }),
      listed(h.string_tags,
             [](const auto& tag) { return py::make_tuple(tag.first, shared_text(tag.second)); }),
      h.value(DT_FLAGS_1),
      listed(h.version_needs,
             [](const auto& need) {
               return py::make_tuple(shared_text(need.first), shared_text(need.second));
             }),
      listed(h.version_definitions, shared_text));
}

py::object defines(Library& library, std::string_view name, std::optional<std::string> version) {
  const Version wanted{version.value_or(""), std::nullopt};
  return answer(
      [&] { return library.binder->defines(library, name, version ? &wanted : nullptr); });
}

Range string_table(const Library& library) {
  const Range table{library.headers.table(DT_STRTAB).value_or(kOutside),
                    library.headers.value(DT_STRSZ)};
  require(table.size != 0 && table.size <= limits::kTableBytes &&
          library.file.holds(table.offset, table.size));
  return table;
}

// The table can have 80 MB, so it is read straight into the object that is returned.
py::object names(const Library& library) try {
  const Range table = string_table(library);
  const py::bytes bytes(nullptr, table.size);
  char* const out = PyBytes_AS_STRING(bytes.ptr());
  {
    const py::gil_scoped_release released;
    library.binder->with_reader(library.file, [&](Reader& reader) { reader.copy(table, out); });
  }
  return bytes;
} catch (const Declined&) {
  return py::none();
}

py::object mentions(const Library& library, const std::string& part) {
  return answer([&] {
    return library.binder->with_reader(library.file, [&](Reader& reader) -> bool {
      return search(reader, string_table(library), {part})[0];
    });
  });
}

// Names the places in `users` of those that lack something or were declined, which few are.
py::dict unresolved(const py::sequence& users, const py::sequence& scope) {
  const py::tuple alive[] = {users, scope};  // Another thread may change a list meanwhile.
  std::vector<Library*> libraries[2];
  for (const int side : {0, 1}) {
    for (const auto item : alive[side]) libraries[side].push_back(&item.cast<Library&>());
  }
  const auto convert = [](const std::vector<Binder::Unresolved>& answers) {
    py::dict lacking;
    for (size_t place = 0; place < answers.size(); ++place) {
      const auto& missing = answers[place];
      if (!missing || !missing->empty()) lacking[py::int_(place)] = import_list(missing);
    }
    return lacking;
  };
  return answer([&] { return Binder::shared()->unresolved(libraries[0], libraries[1]); }, convert);
}

py::object file_name(const std::string& name) {
  PyObject* decoded = PyUnicode_DecodeFSDefaultAndSize(name.data(), py::ssize_t_cast(name.size()));
  if (!decoded) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(decoded);
}

py::object listing(Inspector& inspector, const std::string& root, Names marks, Names skipped) {
  const auto heed_signals = [] {  // This is what lets Ctrl-C end the listing of a whole disk.
    const py::gil_scoped_acquire acquired;
    if (PyErr_CheckSignals() != 0) throw py::error_already_set();
  };
  const auto convert = [](const Listing& found) {
    return py::make_tuple(listed(found.entered, file_name), listed(found.subfolders, file_name),
                          listed(found.links, file_name), listed(found.others, file_name));
  };
  return answer([&] { return inspector.list(root, {marks, skipped}, heed_signals); }, convert);
}

py::object demangle(const std::string& name) {
  const std::unique_ptr<char, void (*)(void*)> result(
      abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr), std::free);
  return result ? text(result.get()) : py::none();
}

}  // namespace
}  // namespace abicheck

PYBIND11_MODULE(_core, module) {
  using namespace abicheck;
  py::class_<Library, std::shared_ptr<Library>>(module, "Library", py::module_local())
      .def("facts", facts)
      .def("size", [](const Library& library) { return library.file.size; })
      .def("imports", [](const Library& library) { return import_list(library.imports); })
      .def("uses_static_tls", [](const Library& library) { return library.uses_static_tls; })
      .def("defines", defines)
      .def("refers_to",
           [](Library& library, std::string_view name) {
             return answer([&] { return library.binder->refers_to(library, name); });
           })
      .def("names", names)
      .def("mentions", mentions);
  py::class_<Inspector>(module, "Inspector", py::module_local())
      .def(py::init([] { return std::make_unique<Inspector>(Binder::shared()); }))
      .def("read_ahead", &Inspector::read_ahead)
      .def("list_ahead", [](Inspector& inspector, const std::string& root, Names marks,
                            Names skipped) { inspector.list_ahead(root, {marks, skipped}); })
      .def("work_ahead", &Inspector::work_ahead)
      .def("stop", &Inspector::stop, py::call_guard<py::gil_scoped_release>())
      .def("listing", listing)
      .def("find_strings",
           [](Inspector& inspector, const std::string& path, const Names& needles) {
             return answer([&] { return inspector.find_strings(path, needles); });
           })
      .def("library",
           [](Inspector& inspector, const std::string& path) {
             return answer([&] { return inspector.library(path); });
           })
      .def("containers", [](Inspector& inspector, const std::string& path) {
        return answer([&] { return inspector.containers(path); });
      });
  module.def("unresolved", unresolved);
  module.def("demangle", demangle);
  module.def("occurring", occurring);
}
