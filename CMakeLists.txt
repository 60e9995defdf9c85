cmake_minimum_required(VERSION 3.18...3.31)
project(abicheck LANGUAGES CXX)

if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux")
  message(FATAL_ERROR "_core is for Linux; abicheck installs and works without it")
endif()

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)
find_package(Threads REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS csrc/core/*.cpp)
pybind11_add_module(_core MODULE NO_EXTRAS ${sources})
target_link_libraries(_core PRIVATE Threads::Threads)
target_compile_features(_core PRIVATE cxx_std_17)
target_compile_options(_core PRIVATE
  -Wall -Wextra -Wconversion -Wshadow -ffunction-sections -fdata-sections)

# Loading _core must not decide which libstdc++ a process gets, nor share state with torch's
# pybind11: the C++ runtime is static, and only the entry point is exported.
target_compile_definitions(_core PRIVATE PYBIND11_STDLIB="_abicheck")
target_link_options(_core PRIVATE
  -static-libstdc++ -static-libgcc LINKER:--gc-sections
  "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/csrc/core/exports.map")

option(ABICHECK_WERROR "Treat compiler warnings as errors" OFF)
if(ABICHECK_WERROR)
  target_compile_options(_core PRIVATE -Werror)
endif()

install(TARGETS _core LIBRARY DESTINATION abicheck)
