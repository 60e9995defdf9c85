// Linked into a relinked extension ahead of libstdc++.a.
//
// The archive keeps these helpers in the same objects as the process's terminate handler and
// standard streams. Taking them from there would give the extension private copies of that state.

#define PRIVATE __attribute__((weak, visibility("hidden")))

extern "C" [[noreturn]] void abort() noexcept;

namespace __cxxabiv1 {

[[noreturn]] PRIVATE void __terminate(void (*handler)()) noexcept {
  try {
    handler();
  } catch (...) {
  }
  abort();
}

[[noreturn]] PRIVATE void __unexpected(void (*handler)()) {
  handler();
  abort();
}

}  // namespace __cxxabiv1

#ifdef NEEDS_STREAM_INIT
// From GCC 13, <iostream> leaves it to the library to construct the streams. An older library
// waits to be asked, through std::ios_base::Init.
extern "C" void _ZNSt8ios_base4InitC1Ev(void*);

extern "C" PRIVATE void _ZSt21ios_base_library_initv() {}

__attribute__((constructor(101))) static void construct_streams() {
  static char init;
  _ZNSt8ios_base4InitC1Ev(&init);
}
#endif
