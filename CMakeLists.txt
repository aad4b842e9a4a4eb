cmake_minimum_required(VERSION 3.18)
project(bytemill LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

find_package(Threads REQUIRED)
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

# The loops, which know nothing of Python.
file(GLOB_RECURSE loops CONFIGURE_DEPENDS kernels/*.cpp)
list(FILTER loops EXCLUDE REGEX "kernels/python/")
add_library(kernels STATIC ${loops})
target_include_directories(kernels PUBLIC kernels)
target_compile_options(kernels PRIVATE -Wall -Wextra)
target_link_libraries(kernels PUBLIC Threads::Threads)

file(GLOB bindings CONFIGURE_DEPENDS kernels/python/*.cpp)
nanobind_add_module(_kernels NOMINSIZE NB_DOMAIN bytemill ${bindings})
target_link_libraries(_kernels PRIVATE kernels)
install(TARGETS _kernels LIBRARY DESTINATION bytemill)
