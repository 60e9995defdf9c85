// A small library with every table that the reader follows.
int puts(const char*);
__attribute__((weak)) int optional(void);
__thread int local_data __attribute__((tls_model("initial-exec")));
const char interpreter[] __attribute__((section(".interp"))) = "/lib/ld.so";

// Two containers of GPU code with padding between them: machine code and PTX, then machine code.
#define CONTAINER(size) 0xba55ed50, 0x00100001, size, 0
#define ENTRY(kind, architecture) kind, 48, 8, 0, 0, 0, 0x00080004, architecture, 0, 0, 0, 0, 1, 1
const unsigned gpu_code[] __attribute__((section(".nv_fatbin"))) = {
    CONTAINER(112), ENTRY(2, 80), ENTRY(1, 80), 0, 0, CONTAINER(56), ENTRY(2, 90)};
const char data[] =
    "Read-only data that is longer than the stretch which a search takes in one "
    "step, and which has a needle near its end.";

int oldest(void) { return puts("") + local_data; }
int later(void) { return optional(); }
