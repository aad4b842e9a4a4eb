# Stands in for CMake's own module in a build for another system, whose Python cannot be asked.
# The caller sets Python_EXECUTABLE (this machine's), Python_VERSION, Python_INCLUDE_DIRS, NB_SUFFIX and,
# for Windows, Python_LIBRARY.
set(Python_INTERPRETER_ID Python)
set(NB_SUFFIX_S ${NB_SUFFIX})
add_executable(Python::Interpreter IMPORTED)
add_library(Python::Module INTERFACE IMPORTED)
target_link_libraries(Python::Module INTERFACE ${Python_LIBRARY})
