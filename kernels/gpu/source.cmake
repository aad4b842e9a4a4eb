# Joins the files that the GPU's compiler reads into one text, which the extension module carries. So it is in
# every wheel, and is always that of the same build. Building needs no CUDA.
set(device_source "")
foreach(name gpu/device/integers common/characters common/splitting common/merges gpu/results
             gpu/device/arguments gpu/device/sums gpu/device/seek gpu/device/merge gpu/device/emit)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS kernels/${name}.hpp)
  file(READ kernels/${name}.hpp text)
  string(REGEX REPLACE "#(include|pragma once)[^\n]*" "" text "${text}")
  string(APPEND device_source "#line 1 \"kernels/${name}.hpp\"\n${text}")
endforeach()
file(CONFIGURE OUTPUT device_source.cpp @ONLY CONTENT
     "namespace bytemill::gpu { extern const char kDeviceSource[] = R\"source(@device_source@)source\"; }\n")
