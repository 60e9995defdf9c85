"""Makes a small library look as if a given torch release had built it."""

from abicheck.knowledge.torch_index import assert_index

EVERYWHERE = "_ZN3c1019UndefinedTensorImpl10_singletonE"  # a C++ symbol of every release
STABLE = "aoti_torch_get_data_ptr"


def built_with(minor=None, folder="/env/torch/include"):
    """Return C source that holds the assertions of that release's headers, or of the newest's."""
    index = assert_index()
    minor = minor or index.minors[-1]
    bit = max(at for at, version in enumerate(index.versions) if version.startswith(f"{minor}."))
    messages = (
        f'"x INTERNAL ASSERT FAILED at \\"{folder}/c10/{header}\\":{line}, please report",'
        for header in ("core/TensorImpl.h", "core/ivalue_inl.h", "autograd/variable.h")
        for line, releases in index.lines_of(header).items()
        if releases >> bit & 1
    )
    return f"const char *asserts_{bit}[] = {{{''.join(messages)}}};\n"
