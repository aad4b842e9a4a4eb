cmake_minimum_required(VERSION 3.18)
project(bytemill LANGUAGES CXX)

set(BYTEMILL_LOOPS "" CACHE FILEPATH "The libkernels.a of a build for another Python, to use instead of compiling it")

if(MSVC)
  message(FATAL_ERROR "The kernels need GCC or clang. On Windows, use MinGW-w64: see docs/installation.md.")
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

find_package(Threads REQUIRED)
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
if(NOT nanobind_ROOT)
  execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
                  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
endif()
find_package(nanobind CONFIG REQUIRED)

# GCC would stop to collect its garbage several times in a large file. With this it takes under 1 GB.
add_compile_options($<$<CXX_COMPILER_ID:GNU>:--param=ggc-min-heapsize=786432>)

# Ninja would run more compilers than there are cores, and so hold up the longest, which starts first.
cmake_host_system_information(RESULT cores QUERY NUMBER_OF_LOGICAL_CORES)
set_property(GLOBAL PROPERTY JOB_POOLS cores=${cores})
set(CMAKE_JOB_POOL_COMPILE cores)

# Most of a small file's time goes to the standard headers and their templates, so the loops are compiled as
# one file, and the bindings as another. Two files of one kind cannot give one name to two private things.
# The loops know nothing of Python.
file(GLOB_RECURSE loops CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} kernels/*.cpp)
list(FILTER loops EXCLUDE REGEX "^kernels/(python/|simd/(avx2|avx512|neon))")
foreach(file IN LISTS loops)
  set(group loops)
  if(CMAKE_CXX_COMPILER_LAUNCHER)
    # With a cache such as ccache, each folder is a group, so that a change recompiles little.
    string(REGEX REPLACE "^kernels/([^/]+)/.*" "\\1" group ${file})
  endif()
  set_source_files_properties(${file} PROPERTIES UNITY_GROUP ${group})
endforeach()
# The system's headers define macros with ordinary names.
set_source_files_properties(kernels/base/platform.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

# Each instruction set compiles simd/generic.hpp in its own way, and so is in no group.
if(CMAKE_OSX_ARCHITECTURES MATCHES ";")
  message(FATAL_ERROR "Build for one architecture at a time, not for ${CMAKE_OSX_ARCHITECTURES}.")
endif()
include(CheckCXXSymbolExists)
check_cxx_symbol_exists(__x86_64__ "" BYTEMILL_X86)
if(BYTEMILL_X86)
  list(APPEND loops kernels/simd/avx2.cpp kernels/simd/avx512.cpp)
else()
  check_cxx_symbol_exists(__aarch64__ "" BYTEMILL_ARM)
  if(BYTEMILL_ARM)
    list(APPEND loops kernels/simd/neon.cpp)
  endif()
endif()
# GCC 12 says so of its own intrinsics.
set_source_files_properties(kernels/simd/avx512.cpp PROPERTIES
  COMPILE_OPTIONS "$<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized;-Wno-uninitialized>")

include(kernels/gpu/source.cmake)
add_library(kernels STATIC EXCLUDE_FROM_ALL ${loops} ${PROJECT_BINARY_DIR}/device_source.cpp)
target_include_directories(kernels PRIVATE kernels)
if(NOT SKBUILD)
  # They take time to look for, and pip would hide them.
  target_compile_options(kernels PRIVATE -Wall -Wextra)
endif()
target_link_libraries(kernels PRIVATE Threads::Threads)

# The bindings.
file(GLOB bindings CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} kernels/python/*.cpp)
set_source_files_properties(${bindings} PROPERTIES UNITY_GROUP bindings)
nanobind_add_module(_kernels FREE_THREADED NOMINSIZE NB_DOMAIN bytemill ${bindings})
# They are mostly templates that convert arguments. These options are all that their few loops gain from.
set(light -O1 -falign-loops -finline-small-functions -fno-plt -fpeel-loops -fstrict-aliasing -ftree-vectorize)
target_compile_options(_kernels PRIVATE "$<$<CONFIG:Release>:$<IF:$<CXX_COMPILER_ID:GNU>,${light},-O2>>")
target_include_directories(_kernels PRIVATE kernels)
target_link_libraries(_kernels PRIVATE Threads::Threads)
if(BYTEMILL_LOOPS)
  target_link_libraries(_kernels PRIVATE ${BYTEMILL_LOOPS})
else()
  # As objects, the loops are linked first, so their copy of an inline function is the one that is kept.
  target_sources(_kernels PRIVATE $<TARGET_OBJECTS:kernels>)
  set_target_properties(kernels PROPERTIES EXCLUDE_FROM_ALL OFF)
endif()
set_target_properties(kernels _kernels PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)

foreach(library nanobind-static nanobind-static-ft)
  if(TARGET ${library})
    set_target_properties(${library} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
    target_compile_options(${library} PRIVATE $<$<CONFIG:Release>:-O1>)
    if(MINGW)
      # Before 3.12, Python's headers take every compiler but Microsoft's to be one for 32 bits.
      target_compile_definitions(${library} PUBLIC MS_WIN64=)
    endif()
  endif()
endforeach()

if(MINGW)
  # Python does not come with MinGW's libraries.
  target_link_options(_kernels PRIVATE -static $<$<CONFIG:Release>:-s>)
  # On Windows, GCC aligns the stack to 16 bytes, yet spills wider vectors with moves that need 32 or 64.
  target_compile_options(kernels PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wa,-muse-unaligned-vector-move>)
endif()

install(TARGETS _kernels LIBRARY DESTINATION bytemill)
