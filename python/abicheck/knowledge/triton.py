"""How Triton's releases differ in the tools that they need.

Sources: the code of the wheels of Triton 2.1 to 3.8, and what they did when run. For the GPUs,
the help text of each ptxas.
"""

Release = tuple[int, ...]

# The first release of Triton that...
SEARCHES_BEYOND_LD_CACHE = (2, 2)  # reads TRITON_LIBCUDA_PATH and LD_LIBRARY_PATH
LOOKS_FOR_SONAME = (3, 0)  # looks for the folder of libcuda.so.1, and not of libcuda.so
REFUSES_CXX = (3, 4)  # has C source that a C++ compiler refuses
LINKS_SONAME = (3, 6)  # links libcuda.so.1, and not libcuda.so
RESPELLS_VARIABLE = (3, 6)  # turns the "-" of a tool's name into "_" in the name of its variable

# Triton uses a second ptxas from this GPU on, in the releases that ship one.
FIRST_BLACKWELL = 100

# The first Triton that generates code for each recent GPU. No other ptxas helps an older one.
_FIRST_TRITON = {100: (3, 3), 120: (3, 3), 103: (3, 4), 121: (3, 4), 110: (3, 5)}
# Up to each of these releases, Triton refuses to work with a ptxas newer than this.
_NEWEST_PTXAS = {(3, 2): (12, 6), (3, 4): (12, 9)}
# The first CUDA whose ptxas and nvcc know each GPU. Older GPUs are known to every CUDA 11.
_FIRST_CUDA = {
    86: (11, 1), 87: (11, 4), 88: (13, 0), 89: (11, 8), 90: (11, 8), 100: (12, 8), 101: (12, 8),
    103: (12, 9), 110: (13, 0), 120: (12, 8), 121: (12, 9),
}  # fmt: skip
_DROPPED_BY_CUDA_13 = frozenset({*range(75), 101})

# Wheels that hold a ptxas, by its release: the requirement, and where the program lies in it.
# The one to recommend comes first.
PTXAS_WHEELS = {
    (12, 9): ("nvidia-cuda-nvcc-cu12==12.9.*", "nvidia/cuda_nvcc/bin/ptxas"),
    (13, 0): ("nvidia-cuda-nvcc==13.0.*", "nvidia/cu13/bin/ptxas"),
    (11, 8): ("nvidia-cuda-nvcc-cu11==11.8.*", "nvidia/cuda_nvcc/bin/ptxas"),
}


def first_triton_for(gpu: int) -> Release:
    return _FIRST_TRITON.get(gpu, ())


def first_cuda_for(gpu: int) -> Release:
    """Return the first CUDA that knows a GPU. One that the table lacks gets (), so any will do."""
    return _FIRST_CUDA.get(gpu, ())


def cuda_knows(cuda: Release, gpu: int) -> bool:
    return cuda >= first_cuda_for(gpu) and not (cuda >= (13,) and gpu in _DROPPED_BY_CUDA_13)


def accepts_ptxas(triton: Release, ptxas: Release) -> bool:
    return all(ptxas <= newest for last, newest in _NEWEST_PTXAS.items() if triton <= last)
