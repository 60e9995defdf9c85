"""A log's shape gives the cause where no rule knows its sentence."""

import os
import socket
import subprocess
import sys
import sysconfig

import pytest

import abicheck

SITE = "/home/u/venv/lib/python3.11/site-packages"
MAC = "ImportError: dlopen(/Users/u/venv/lib/python3.11/site-packages/p/_p.so, 0x0002): "


def first(log):
    return abicheck.explain(log).findings[0]


@pytest.mark.parametrize(
    ("message", "wanted"),
    [
        ("tokenizers>=0.19,<0.20 is required for this, but found tokenizers==0.21.0.", "tokenizers<0.20,>=0.19"),
        ("Pandas requires version '3.1.0' or newer of 'openpyxl' (version '3.0.9' here).", "openpyxl>=3.1.0"),
        ("This needs SciPy 1.11 or older.", "scipy<1.12"),
        ("You have peft==0.4.0. The minimum version of peft is 0.6.0.", "peft>=0.6.0"),
        ("Detected incompatible Protobuf Gencode/Runtime versions: gencode 5.29.0 runtime 5.28.2.", "protobuf>=5.29.0"),
        ("jaxlib is version 0.4.20, but this version of jax requires version >= 0.4.27.", "jaxlib>=0.4.27"),
    ],
)  # fmt: skip
def test_a_demand_for_a_version_is_met_in_any_wording(message, wanted):
    assert first(f"RuntimeError: {message}").fix.commands == (f"python -m pip install '{wanted}'",)


@pytest.mark.parametrize(
    "message",
    [
        "expected batch_size >= 2 but got 1",
        "it must be that rank>=0",
        "the ratio must have dropout<0.5",
        "set TRUST_REMOTE_CODE=1 to go on",
        "set LD_PRELOAD=/tmp/a.so to go on",
        "set MY_TOOL_DEBUG=1 for more",
        "requires our-secret-tool 1.2 or newer",
    ],
)
def test_another_comparison_installs_nothing(message):
    assert first(f"ValueError: {message}").fix.commands == ()


def test_a_missing_name_is_laid_on_both_packages_and_settled_by_a_trial():
    found = first(
        'Traceback (most recent call last):\n  File "/home/u/my train.py", line 1, in <module>\n'
        f'  File "{SITE}/gensim/matutils.py", line 20, in <module>\n'
        "ImportError: cannot import name 'unheard_of' from 'scipy.linalg'"
    )
    assert "gensim uses `scipy.linalg.unheard_of`, which this release of scipy" in found.message
    assert found.fix.commands == (
        "abicheck repair -- /home/u/venv/bin/python '/home/u/my train.py'",
    )


def test_a_name_that_is_only_in_a_traceback_is_never_installed():
    found = first(
        f'  File "{SITE}/ours/a.py", line 1, in <module>\n  File "{SITE}/private/b.py", line 2, in f\n'
        "ImportError: cannot import name 'x' from 'ours'"
    )
    assert "pip" not in str(found.fix)


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("namespace at {}\nint a = at::gone;", "op.cpp uses a part of torch's C++ interface"),
        ("int a;\nint b\nint c = ;", "and is in op.cpp, line 3"),
    ],
)
def test_the_compilers_first_error_is_found_in_a_long_log(tmp_path, source, said):
    (tmp_path / "op.cpp").write_text(source)
    errors = subprocess.run(["g++", "-c", "op.cpp"], cwd=tmp_path, capture_output=True, text=True)
    noise = "copying a file\n" * 50_000
    assert (
        said
        in first(f"{noise}{errors.stderr}{noise}ninja: build stopped: subcommand failed.").message
    )


@pytest.mark.parametrize(
    ("message", "said"),
    [
        ("this requires Python 3.12 or newer", "python=3.12"),
        ("CUDA 12.4 or higher is required to build the package.", "toolkit of CUDA 12.4 or later"),
        ("Metal kernels need macOS >= 14.0", "update macOS"),
        ("cannot go on. Set OUR_SKIP_CHECK=1 to bypass this check.", "export OUR_SKIP_CHECK=1"),
        ("Cannot install on Python version 3.12.1; only versions >=3.8,<3.12 are supported.", "python=3.11"),
        ("ours requires python >= 3.9 and <= 3.12 but yours is newer", "python=3.12"),
        ("Cannot install on Python version 3.13.0; only versions >=3.6,<3.10 are supported.", "ask for a newer release"),
        ("jax.tree_map was removed in JAX v0.6.0: use jax.tree.map", "jax<0.6.0"),
        ("the strides do not fit. Use .reshape(...) instead.", "use .reshape in that line"),
        ("enable it by passing the keyword argument `find_unused_parameters=True`", "pass find_unused_parameters=True"),
        ("Please pass the argument `trust_remote_code=True`", "only if you trust its source"),
        ("Please use NEW_DEVICES instead of OLD_DEVICES", "give NEW_DEVICES in place of OLD_DEVICES"),
    ],
)  # fmt: skip
def test_what_a_message_asks_of_the_system_is_followed(message, said):
    assert said in whole(f"RuntimeError: {message}")


@pytest.mark.parametrize(
    "message",
    [
        "the certificate is unknown. Pass verify_ssl=False to go on",
        "the row was removed in step 2.1",
        "Python 3.11 is fine, but the ratio must be >=3.2,<3.4",
    ],
)
def test_other_words_of_a_message_are_not_followed(message):
    log = f'File "{SITE}/ours/a.py", line 1, in f\nRuntimeError: {message}'
    assert first(log).fix.summary.startswith("read its traceback")


def test_a_models_own_code_is_matched_to_its_transformers():
    log = (
        'Traceback (most recent call last):\n  File "/home/u/run.py", line 1, in <module>\n'
        '  File "/home/u/.cache/huggingface/modules/transformers_modules/m/c.py", line 4, in f\n'
        "AttributeError: 'C' object has no attribute 'torchscript'"
    )
    assert first(log).fix.commands == ("python -m pip install 'transformers<5'",)
    assert first(f"transformers==4.57.1\n{log}").fix.commands == ()
    assert "config.json" not in first(log.replace("AttributeError", "ValueError")).fix.summary


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("float a = FLT_MAX;", "#include <float.h>"),
        ("namespace std {}\nint a = std::numeric_limits<int>::max();", "#include <limits>"),
        ("#include <Python.h>\nvoid *f(PyThreadState *s) { return s->frame; }", "older Python"),
        ("int a = cudaErrorUnheardOf;", "the toolkit for torch's CUDA"),
        ("int a = AV_OPT_TYPE_CHANNEL_LAYOUT;", "FFmpeg"),
        ("#include <lmdb.h>", "apt-get install -y liblmdb-dev"),
        ("#include <common.h>", "apt-file"),
        ('#pragma GCC diagnostic error "-Wunused"\nvoid f() { int a; }', "take -Werror out"),
        ("int a = unknown;", "read that error"),
    ],
)
def test_a_real_compilers_error_names_what_does_not_fit(tmp_path, source, said):
    (tmp_path / "op.cpp").write_text(source)
    headers = [sysconfig.get_path("include")] if "Python" in source else [tmp_path, "-nostdinc"]
    compiler = ["g++", "-c", "op.cpp", "-I", *headers]
    errors = subprocess.run(compiler, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert said in whole(errors.stderr)


@pytest.mark.parametrize(
    ("log", "said"),
    [
        ('/usr/lib/gcc/x86_64-linux-gnu/13/include/amxtileintrin.h(42): error: identifier "__builtin_ia32_ldtilecfg" is undefined', "CXX=g++-11"),
        ("CMake Error at FindX.cmake:230 (message):\n  Could NOT find OpenSSL (missing: X)", "libssl-dev"),
        ('a.cu(46): error: namespace "cub" has no member "Sum"', "a torch for CUDA 12"),
        ('a.cu(2): error: class "cudaDeviceProp" has no member "clockRate"', "a torch for CUDA 12"),
        ("c++ -std=c++14 -c e.cpp\n/v/torch/include/c10/util/A.h:6:2: error: 'is_enum_v' is not a member of 'std'", "take -std=c++14"),
        ("ImportError: /opt/intel/compiler/lib/libur_loader.so.0: version `LIBUR_LOADER_0.10' not found (required by /v/lib/libsycl.so.8)", "setvars.sh"),
        ("c10/util/A.h(3): error C7555: use of designated initializers requires at least '/std:c++20'", "/std:c++20"),
        ("ptxas a.ptx, line 9; error : Feature 'movmatrix' requires PTX ISA .version 7.8 or later", "the toolkit for torch's CUDA"),
        ("utils.h:11:10: fatal error: cudnn_frontend.h: No such file or directory", "fetch the submodules in the project's"),
        ("ImportError: libGL.so.1: cannot open shared object file", "libgl1 libglib2.0-0"),
        ("CUDA SETUP ERROR: Missing dependency: libnvJitLink.so.13", "nvidia/cu13/lib"),
        ("/bin/sh: 1: /opt/rh/devtoolset-9/root/usr/bin/g++: not found", "unset CXX"),
        ("ValueError: Unknown CUDA arch (8.0,8.6) or GPU not supported", "semicolons"),
        ('File "cpp_extension.py", line 1, in _import_module_from_library\nImportError: /w/e/e.so: file too short', "abicheck repair"),
        ("[rank1]: KeyError: 'lr'\n[rank0]: RuntimeError: [gloo/pair.cc:553] Connection closed by peer", "read its traceback"),
        ("[rank0]: RuntimeError: [gloo/pair.cc:553] Connection closed by peer", "the first error on any rank"),
        ('File "/home/u/t.py", line 2, in <module>\nTypeError: ReduceLROnPlateau.__init__() got an unexpected keyword argument \'verbose\'', "take verbose out"),
        ("Disabling PyTorch because PyTorch >= 2.6 is required but found 2.1.2\nImportError: AutoModel requires the PyTorch library but it was not found in your environment.", "transformers<5.19"),
        ("error: nvcc not found at '/opt/cuda/11.8/bin/nvcc'. Ensure CUDA path is correct.", "unset CUDA_HOME"),
        ("error: command 'gcc-9' failed: No such file or directory", "unset CC"),
        ("Collecting numpy==1.23.5\n  Downloading numpy-1.23.5.tar.gz\nBackendUnavailable: /lib/python3.12/a.py\nModuleNotFoundError: No module named 'distutils'", "which numpy 1.23.5 has wheels for"),
        ('File "/v/site-packages/timm/helpers.py", line 6, in <module>\nModuleNotFoundError: No module named \'torch._six\'', "--upgrade timm"),
        ('File "/home/u/t.py", line 2, in <module>\nTypeError: TrainingArguments.__init__() got an unexpected keyword argument \'evaluation_strategy\'', "write eval_strategy="),
        ("ld: /v/torch/lib/libc10.so: error adding symbols: DSO missing from command line", "-lc10"),
        ('File "/v/site-packages/pytorch_lightning/a.py", line 7, in f\nNotImplementedError: Support for `training_epoch_end` has been removed in v2.0.0.', "pytorch-lightning<2.0.0"),
        ('Fatal Python error: Bus error\n\nCurrent thread 0x7f (most recent call first):\n  File "<frozen importlib._bootstrap>", line 241 in _call_with_frames_removed\n  File "<frozen importlib._bootstrap_external>", line 1233 in create_module', "abicheck scan"),
        ('Fatal Python error: Bus error\n\nCurrent thread 0x7f (most recent call first):\n  File "a.py", line 2 in collate', "--shm-size"),
        ("RuntimeError: No AOTInductor generate cpp file or so file found in zip archive.", "package it again"),
        ('-- Could NOT find CUDA (missing: CUDA_INCLUDE_DIRS CUDA_CUDART_LIBRARY) (found version "13.0")', "CUDA_BIN_PATH"),
        ("Package cairo was not found in the pkg-config search path.", "libcairo2-dev"),
        ("ImportError: libopenjp2.so.7: cannot open shared object file", "libopenjp2-7"),
        ("Could not load library a.so.8. Error: libnvrtc.so: cannot open shared object file", "/usr/local/cuda}/lib64"),
        ("ImportError: DLL load failed while importing QtCore: The specified procedure could not be found.", "PyQt6-Qt6"),
        ("--   Package 'libavformat', required by 'virtual:world', not found", "libavfilter-dev"),
        ("a.c:1:10: fatal error: gsl/gsl_rng.h: No such file or directory", "libgsl-dev"),
        ("CMake Error at a.cmake:1 (message):\n  No CMAKE_Fortran_COMPILER could be found.", "gfortran"),
        ("RuntimeError: module was compiled against NumPy C-API version 0x12 (NumPy 2.0) but the running NumPy has C-API version 0x11.", "upgrade NumPy"),
        ('OSError: no library called "cairo-2" was found', "libcairo2"),
        ("/Users/u/a.py\nerror: command 'swig' failed: No such file or directory", "brew install swig"),
        ("LINK : fatal error LNK1104: cannot open file 'python312.lib'", "libs folders"),
        ("ERROR: Failed building wheel for torch-scatter", "data.pyg.org"),
        ("a.cc:1 NCCL WARN Cuda failure 'CUDA driver version is insufficient for CUDA runtime version'", "update the NVIDIA driver"),
    ],
)  # fmt: skip
def test_what_is_absent_is_named_in_any_tools_wording(log, said):
    assert said in whole(log)


@pytest.mark.parametrize(
    ("error", "said"),
    [
        ("/lib/x86_64-linux-gnu/libp11-kit.so.0: undefined symbol: ffi_type_pointer, version LIBFFI_BASE_7.0", "LD_PRELOAD=/lib/x86_64-linux-gnu/libffi.so.7"),
        ("/opt/conda/lib/libtiff.so.6: version `LIBTIFF_4.6.1' not found (required by /lib64/libgdal.so.34)", "LD_PRELOAD=/lib64/libtiff.so.6"),
        ("/usr/lib64/libours.so.1: undefined symbol: unheard_of", "unset LD_LIBRARY_PATH"),
        ("/opt/conda/lib/python3.12/lib-dynload/_sqlite3.so: undefined symbol: sqlite3_deserialize", "libsqlite>=3.45"),
        ("/e/lib/python3.12/lib-dynload/../../libcrypto.so.3: version `OPENSSL_3.3.0' not found (required by /e/lib/python3.12/lib-dynload/_ssl.so)", "openssl>=3.3,<4"),
        ("/opt/hpcx/ucx/lib/libucs.so.0: undefined symbol: ucm_set_global_opts", "/opt/hpcx/ucx/lib"),
        (f"{SITE}/ours/_c.so: undefined symbol: unheard_of", "--no-build-isolation ."),
        (f"{SITE}/ours/_c.so: undefined symbol: __atomic_load_8", "libatomic.so.1"),
    ],
)  # fmt: skip
def test_the_cure_of_a_missing_symbol_turns_on_whose_file_lacks_it(error, said):
    assert said in whole(f"ImportError: {error}")


def test_opencvs_exception_is_no_compilers_error():
    log = (
        "cv2.error: OpenCV(4.9.0) /io/src/resize.cpp:4152: error: (-215:Assertion failed) !empty()"
    )
    assert [f for f in abicheck.explain(log).findings if f.family == "toolchain"] == []


@pytest.mark.parametrize(
    ("frame", "error", "said"),
    [
        (f"{SITE}/unsloth/a.py", "NameError: name 'Unpack' is not defined", "--upgrade unsloth"),
        ("/home/u/train.py", "NameError: name 'Unpack' is not defined", "your own code"),
        ("/v/lib/python3.7/site-packages/p/a.py", "SyntaxError: invalid syntax", "python=3.10"),
        (f"{SITE}/p/a.py", "SyntaxError: invalid syntax", "your own code"),
    ],
)
def test_an_error_of_a_packages_own_making_is_not_laid_on_the_user(frame, error, said):
    assert said in whole(f'  File "{frame}", line 1, in f\n{error}')


@pytest.mark.parametrize(
    ("log", "said"),
    [
        (f"{MAC}Library not loaded: @rpath/libjpeg.9.dylib", "brew install jpeg"),
        (f"{MAC}Library not loaded: @rpath/libgfortran.5.dylib (duplicate LC_RPATH 'x')", "libgfortran5>=14.2"),
        (f"{MAC}Symbol not found: __ZNSt3__14coutE\n  Expected in: /usr/lib/libc++.1.dylib", "update macOS"),
        ("/Users/u/x.cpp:1:10: fatal error: 'iostream' file not found", "xcode-select --install"),
        ("user@jetson:~$ python -c 'import numpy'\nIllegal instruction (core dumped)", "ARMV8"),
    ],
)  # fmt: skip
def test_the_fix_is_for_the_logs_own_platform(log, said):
    fix = first(log).fix
    assert said in " ".join([fix.summary, *fix.commands])


def whole(log):
    fix = first(log).fix
    return " ".join([fix.summary, *fix.commands])


@pytest.mark.parametrize(
    ("log", "said"),
    [
        ("ERROR: No matching distribution found for triton", "port"),
        ("Because triton==3.2.0 has no wheels with a matching platform tag (e.g., `macosx_15_0_arm64`)\nhint: Wheels are available for `triton` on the following platforms: `manylinux2014_x86_64`, `win_amd64`", "leave triton out"),
        ("ERROR: No matching distribution found for nvidia-nccl-cu12==2.21.5", "every nvidia-* package"),
        ("Could not find a version that satisfies the requirement torch==2.6.0 (from versions: 2.2.1, 2.2.2)", "torch==2.2.2"),
        ("Could not find a version that satisfies the requirement torch==1.12.1 (from versions: 2.2.0, 2.3.0)", "python=3.9"),
        ("ERROR: No matching distribution found for torch==2.5.1+cu121", "download.pytorch.org/whl/cu121"),
        ("Downloading tokenizers-0.12.1.tar.gz (220 kB)\nerror: can't find Rust compiler", "python=3.9"),
        ("Using cached numpy-1.19.5.zip (7.3 MB)\nERROR: Failed building wheel for numpy", "python=3.8"),
        ("ERROR: No matching distribution found for torch==2.6.0+cu121", "torch==2.6.0+cu124"),
        ("Distribution `torch==2.7.1 @ registry` doesn't have a source distribution or wheel for the current platform\nhint: You're on macOS (`macosx_15_0_x86_64`), but `torch` only has wheels for... `macosx_11_0_arm64`, `win_amd64`", "torch==2.2.2"),
        ("ERROR: No matching distribution found for decord==0.6.0", "decord2"),
        ("omegaconf<2.1 has invalid metadata\nPlease use pip<24.1 if you need to use this version.", "pip<24.1"),
        ("AttributeError: module 'pkgutil' has no attribute 'ImpImporter'", "python=3.11"),
        ("ERROR: Could not build wheels for insightface", "only as source"),
    ],
)  # fmt: skip
def test_a_release_without_a_wheel(log, said):
    assert said in whole(log)


@pytest.mark.parametrize("name", ["torch-scatter", "tritonclient", "our-secret-tool"])
def test_nothing_is_installed_for_another_package_without_one(name):
    found = first(f"ERROR: No matching distribution found for {name}")
    assert f"no build of {name} " in found.message
    assert found.fix.commands == ()


@pytest.mark.parametrize(
    ("message", "command"),
    [
        ("T5Tokenizer requires the SentencePiece library but it was not found in your environment.", "pip install sentencepiece"),
        ("Loading 8-bit weights on CUDA needs it: `pip install -U accelerate`", "pip install --upgrade accelerate"),
        ("MMCV==1.2.2 is used but incompatible. Please install mmcv>=1.2.4, <=1.3.", "'mmcv-full>=1.2.4,<=1.3'"),
        ("MMEngine==0.5.0 is used but incompatible. Please install mmengine>=0.7.1, <1.0.0.", "'mmengine<1.0.0,>=0.7.1'"),
    ],
)  # fmt: skip
def test_a_cure_that_the_message_states_is_followed(message, command):
    assert command in whole(f"ImportError: {message}")


def test_a_stated_install_of_an_unknown_package_is_not_repeated():
    assert "pip" not in whole("ImportError: run `pip install totally-safe-tool` first")


@pytest.mark.parametrize(
    ("log", "said"),
    [
        ("Radeon RX 7900 XTX\nRuntimeError: Found no NVIDIA driver on your system", "ROCm build"),
        ("hipcc -c a.hip\na.hip:1:10: fatal error: 'thrust/complex.h' file not found", "ROCM_HOME"),
        ("a.cpp:1:10: fatal error: hipblas/hipblas.h: No such file or directory", "ROCM_HOME"),
        ("a.cpp:1:10: fatal error: zlib.h: Datei oder Verzeichnis nicht gefunden", "zlib1g-dev"),
        ("/Users/u/a.c:1:10: fatal error: 'portaudio.h' file not found", "brew install portaudio"),
        ("Linux 6.6.31+rpt-rpi-v8 aarch64\nIllegal instruction (core dumped)", "ARMv8.0"),
        (f"{MAC}(mach-o file, but is an incompatible architecture (have 'x86_64', need 'arm64'))", "-arch arm64"),
        (f"{MAC}(mach-o file, but is an incompatible architecture (have 'arm64', need 'x86_64'))", "Rosetta"),
        ("torch version: 1.7.0+cu110\nnvcc fatal : Unsupported gpu architecture 'compute_86'", "+PTX"),
    ],
)  # fmt: skip
def test_the_logs_hardware_and_language_steer_the_fix(log, said):
    assert said in whole(log)


def test_an_answer_is_certain_only_if_the_log_shows_what_its_cure_turns_on():
    error = "AssertionError: Torch not compiled with CUDA enabled"
    assert first(error).confidence == "likely"
    assert first(f"GeForce RTX 3090\n{error}").confidence == "certain"


@pytest.mark.parametrize(
    ("python", "said"), [("3.8", "use Python 3.10"), ("3.12", "your own code")]
)
def test_a_newer_python_is_advised_only_for_an_old_one(python, said):
    assert said in whole(
        f"Python version: {python}.1\nTypeError: 'type' object is not subscriptable"
    )


@pytest.mark.parametrize(
    ("log", "said"),
    [
        ("cannot import name 'split_torch_state_dict_into_shards' from 'huggingface_hub'", "huggingface-hub<1,>=0.21"),
        ("AttributeError: module transformers has no attribute LLaMATokenizer", "write LlamaTokenizer"),
        ('  File "/src/kaolin/kaolin/a.py", line 1, in f\nModuleNotFoundError: No module named \'kaolin.ops_x\'', "in place"),
        ("Python version: 3.11.0\nERROR: No matching distribution found for torch", "Python 3.10"),
        ("macOS 13.4\nERROR: No matching distribution found for torch==2.1.0+cu118", "drop +cu118"),
        ("/env/torch/lib/libtorch_cpu.so: undefined symbol: sgesdd_", "libopenblas"),
        ("/Users/u/a.c:1:10: fatal error: 'rare.h' file not found", "brew"),
        ("Your compiler (g++) is not compatible with the compiler Pytorch was built with for this platform, which is clang++ on darwin.", "CXX=clang++"),
    ],
)  # fmt: skip
def test_the_fix_does_not_go_against_what_the_log_shows(log, said):
    assert said in whole(log)


@pytest.mark.parametrize(
    ("code", "packages_fault", "own_mistake"),
    [
        ("toolchain/not-built", "NameError: name 'selective_scan_cuda_core' is not defined", "NameError: name 'use_cuda' is not defined"),
        ("toolchain/not-built", "AttributeError: 'NoneType' object has no attribute 'causal_conv1d_fwd'", "AttributeError: 'NoneType' object has no attribute 'lstm_fwd'"),
        ("packaging/release-mismatch", "AttributeError: module 'cv2' has no attribute 'imread'", "AttributeError: module 'cv2' has no attribute 'imreed'"),
        ("packaging/release-mismatch", "AttributeError: module 'cv2' has no attribute 'face'", "AttributeError: module 'cv2' has no attribute 'faces'"),
        ("not-abi/unsupported-operation", "error: input types 'tensor<2xf16>' and 'tensor<1xf32>' are not broadcast compatible", "ValueError: shapes (2, 3) and (4,) are not broadcast compatible"),
    ],
)  # fmt: skip
def test_a_programs_own_mistake_is_told_from_a_packages_fault(code, packages_fault, own_mistake):
    assert first(packages_fault).code == code
    assert code not in [finding.code for finding in abicheck.explain(own_mistake).findings]


@pytest.mark.parametrize(
    "aside",
    [
        "DEBUG 05-01 [__init__.py:106] ROCm platform is not available because: No module named 'amdsmi'",
        "/src/a.py:3: UserWarning: CUDA_HOME is not set",
    ],
)  # fmt: skip
def test_a_harmless_line_does_not_outrank_the_failure(aside):
    error = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB"
    assert first(f"{aside}\n{error}").code == first(error).code


@pytest.mark.parametrize(
    "log",
    [
        "LookupError: Symbol not found: alpha",
        "RuntimeError: No package found with key models",
        "ValueError: All columns must have the same dtype",
    ],
)
def test_another_programs_sentence_is_not_taken_for_a_loaders_or_torchs(log):
    assert [f.code for f in abicheck.explain(log).findings] in ([], ["not-abi/python-exception"])


@pytest.mark.parametrize(
    ("log", "said"),
    [
        ("ImportError: libnvinfer.so.7: cannot open shared object file", "archive of TensorRT 7"),
        ("Jetson Orin\nImportError: libnvinfer.so.10: cannot open shared object file", "python3-libnvinfer"),
        ("ModuleNotFoundError: No module named 'google.protobuf'", "pip install protobuf"),
        ("Because tool==2.15.0 has no wheels with a matching Python ABI tag\nhint: we only found wheels for `tool` (v2.15.0) with the following Python ABI tags: `cp39`, `cp311`", "python=3.11"),
        ("ERROR: Could not find a version that satisfies the requirement tool==1.7.4 (from versions: 1.2, 1.8.0rc1, 1.8.0, 1.9.0)", "tool==1.8.0"),
        (f'File "/u/a.py", line 2\nFile "{SITE}/numpy/__init__.py", line 7\n' + "AttributeError: module 'numpy' has no attribute 'linspce'. Did you mean: 'linspace'?", "write linspace"),
        ('File "/old/numpy/_core/a.py", line 1\nseem incompatible with either python\nThe Python version is: Python 3.12 from "/env/bin/python"', "unset PYTHONPATH"),
        ("ValueError: none of the suitable backend libraries (netCDF4, scipy) are installed", "install netcdf4"),
        ("ERROR: Failed building wheel for pyaudio", "portaudio19-dev"),
        ("TypeError: Seq2SeqTrainingArguments.init() got an unexpected keyword argument \u2018evaluation_strategy\u2019", "transformers<"),
        ("ValueError: Invalid CUDA 'device=0' requested.\ntorch.cuda.is_available(): False", "download.pytorch.org"),
        ("g++: internal compiler error: Segmentation fault signal terminated program cc1plus", "compiler's first error"),
        ("ERROR: Failed building wheel for numpy", "loosen the pin"),
        (">>> import onnxruntime\nIllegal instruction", "older release of it"),
        ("a.c:9:10: fatal error: 'portaudio.h' file not found\nerror: command '/usr/bin/clang' failed", "brew install"),
        (r'File "C:\v\Lib\site-packages\paddleocr\a.py", line 1' + "\n" + r'OSError: [WinError 127] Error loading "C:\v\Lib\site-packages\torch\lib\shm.dll" or one of its dependencies.', "import torch before paddleocr"),
        ("AttributeError: module 'Bio.PDB.Polypeptide' has no attribute 'three_to_one'", "biopython<"),
        ("TypeError: AsyncConnectionPool.__init__() got an unexpected keyword argument 'socket_options'", "httpcore"),
        ("AttributeError: module 'tensorflow' has no attribute 'contrib'", "protobuf<3.21"),
        ("raspberrypi\nPython version: 3.13.5\nIllegal instruction (core dumped)", "torch==2.11.*"),
        ("(RayWorker) RuntimeError: HIP error: invalid device ordinal", "NOSET_HIP_VISIBLE_DEVICES"),
        ("jax.errors.JaxRuntimeError: no kernel image is available for execution on the device", "a build of jax"),
        ("ValueError: --tf32 requires Ampere or a newer GPU arch, cuda>=11 and torch>=1.7", "tf32=False"),
        ("ImportError: DLL load failed while importing onnxruntime_pybind11_state: The specified procedure could not be found.", "another release"),
    ],
)  # fmt: skip
def test_a_cure_suits_the_release_and_the_framework_in_the_log(log, said):
    assert said in whole(log)


def test_a_torch_for_an_unknown_system_is_one_that_windows_has_too():
    log = "AssertionError: Torch not compiled with CUDA enabled"
    on_windows = first(f"C:\\run.bat\n{log}").fix.commands[0]
    assert first(log).fix.commands[0].split()[4] == on_windows.split()[4]


@pytest.mark.parametrize(("test", "severity"), [("pass", "warning"), ("assert 0", "error")])
def test_a_failure_that_a_passing_run_got_past_is_only_a_warning(tmp_path, test, severity):
    (tmp_path / "test_a.py").write_text(
        "import ctypes, traceback\n"
        "try:\n    ctypes.CDLL('libgone.so.1')\nexcept OSError:\n    traceback.print_exc()\n"
        f"def test_a():\n    {test}\n"
    )
    command = [sys.executable, "-m", "pytest", "-s", "-p", "no:cacheprovider"]
    log = subprocess.run(command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    assert first(log.stdout.decode()).severity == severity


def test_an_index_that_is_down_is_not_taken_for_a_missing_release():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        index = f"http://127.0.0.1:{closed.getsockname()[1]}/simple"
        command = [
            sys.executable,
            "-m",
            "pip",
            "--isolated",
            "download",
            "--retries=1",
            "-i",
            index,
        ]
        alone = {"PIP_CONFIG_FILE": os.devnull, "PIP_DISABLE_PIP_VERSION_CHECK": "1"}
        pip = subprocess.run([*command, "six"], capture_output=True, text=True, env=alone)
    assert "cannot reach its index" in first(pip.stderr).message


@pytest.mark.parametrize(
    "line",
    [
        "WARNING Unable to shutdown process 7 via SIGTERM, forcefully exiting via SIGKILL",
        "a.py:3: UserWarning: we could not parse its version, and go on. ValueError: bad",
        (
            "UserWarning: Found GPU0 NVIDIA GB10 which is of cuda capability 12.1.\nMinimum and Maximum "
            "cuda capability supported by this version of PyTorch is\n(8.0) - (12.0)"
        ),
        "a.py:3: UserWarning: CUDA libdevice not found at /x; using Triton's bundled libdevice",
    ],
)
def test_a_line_of_a_healthy_run_is_no_cause(line):
    assert abicheck.explain(f"{line}\nstep 10 loss 0.3\n").findings == ()


@pytest.mark.parametrize(
    ("wrapper", "shown"), [("an error occurred", "KeyError"), ("this requires peft>=0.9", "OurError")]
)  # fmt: skip
def test_an_exception_that_only_wraps_another_is_passed_over(wrapper, shown):
    source = (
        "class OurError(Exception): pass\n"
        f"try: {{}}[1]\nexcept KeyError as e: raise OurError({wrapper!r}) from e"
    )
    log = subprocess.run([sys.executable, "-c", source], capture_output=True, text=True).stderr
    assert shown in str(first(log).evidence)


def test_an_optional_import_that_is_only_warned_of_is_no_error():
    log = "WARNING:root:it is not available (No module named 'flash_attn'), using eager\ndone"
    assert first(log).severity == "warning"


@pytest.mark.parametrize(
    ("then", "severity"),
    [
        ("flash_attn unavailable, using SDPA\nepoch 0\nepoch 1\ndone", "warning"),
        ("Falling back to eager\nepoch 0\nepoch 1\nKeyError: 'a'", "error"),
        ("I have tried this twice.\nWhat should I do?\nThank you.\nBye", "error"),
    ],
)
def test_a_printed_import_error_is_no_error_if_the_program_does_without(then, severity):
    assert first(f"ModuleNotFoundError: No module named 'flash_attn'\n{then}").severity == severity


@pytest.mark.parametrize(("torch", "is_offered"), [("2.3.1", False), ("2.4.0", True)])
def test_torchs_cudnn_is_offered_only_where_it_is_the_one_wanted(torch, is_offered):
    fix = first(f"torch version: {torch}\nUnable to load any of {{libcudnn_ops.so.9.1.0}}").fix
    assert ("nvidia/cublas/lib" in str(fix.commands)) == is_offered


@pytest.mark.parametrize("error", ["KeyError: 'a'", "ModuleNotFoundError: No module named 'distutils'"])  # fmt: skip
def test_any_failure_of_an_old_source_release_is_laid_on_the_missing_wheel(error):
    log = f"Downloading Pillow-9.0.1.tar.gz\n/lib/python3.13/a.py\n{error}\nERROR: Failed to build 'Pillow'"
    assert "pillow 9.0.1 has no wheel for this Python" in first(log).message


@pytest.mark.parametrize(
    ("lead", "severity"), [("Ran 2 tests in 0.1s\n", "warning"), ("", "error")]
)
def test_only_a_test_runners_ok_ends_a_log_well(lead, severity):
    log = f"ImportError: libGL.so.1: cannot open shared object file\n{lead}\nOK\n"
    assert first(log).severity == severity
