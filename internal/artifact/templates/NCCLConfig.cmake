# Written by ncclbuild. It defines NCCL::nccl, NCCL::nccl_static if that library is installed, and the NCCL_* variables.

get_filename_component(_nccl_prefix "${CMAKE_CURRENT_LIST_DIR}/../../{{.Up}}" ABSOLUTE)
if(NOT EXISTS "${_nccl_prefix}/include/nccl.h")
  # This file may have been found through a link, such as /lib for /usr/lib.
  get_filename_component(_nccl_prefix "${CMAKE_CURRENT_LIST_DIR}" REALPATH)
  get_filename_component(_nccl_prefix "${_nccl_prefix}/../../{{.Up}}" ABSOLUTE)
endif()

set(NCCL_VERSION "{{.Version}}")
set(NCCL_CUDA_VERSION "{{.CUDA}}")
set(NCCL_INCLUDE_DIR "${_nccl_prefix}/include")
set(NCCL_INCLUDE_DIRS "${NCCL_INCLUDE_DIR}")
set(NCCL_LIBRARY_DIR "${_nccl_prefix}/{{.Lib}}")
set(NCCL_LIBRARY "${NCCL_LIBRARY_DIR}/libnccl.so.2")
set(NCCL_LIBRARIES "${NCCL_LIBRARY}")
unset(_nccl_prefix)

if(NOT EXISTS "${NCCL_INCLUDE_DIR}/nccl.h" OR NOT EXISTS "${NCCL_LIBRARY}")
  set(${CMAKE_FIND_PACKAGE_NAME}_FOUND FALSE)
  set(${CMAKE_FIND_PACKAGE_NAME}_NOT_FOUND_MESSAGE "${NCCL_INCLUDE_DIR}/nccl.h or ${NCCL_LIBRARY} is missing. Install NCCL again.")
  return()
endif()

# nccl.h includes CUDA's headers. If CMake finds no toolkit, they are left to the compiler's own search path.
if(NOT CUDAToolkit_FOUND AND NOT CMAKE_VERSION VERSION_LESS 3.17)
  find_package(CUDAToolkit QUIET)
endif()
set(_nccl_includes "${NCCL_INCLUDE_DIR}")
if(CUDAToolkit_FOUND)
  list(APPEND _nccl_includes ${CUDAToolkit_INCLUDE_DIRS})
endif()

if(NOT TARGET NCCL::nccl)
  add_library(NCCL::nccl SHARED IMPORTED)
  set_target_properties(NCCL::nccl PROPERTIES
    IMPORTED_LOCATION "${NCCL_LIBRARY}"
    IMPORTED_SONAME "libnccl.so.2"
    INTERFACE_INCLUDE_DIRECTORIES "${_nccl_includes}")
endif()
{{- if .HasStatic}}

# The static library may come in a package of its own.
if(EXISTS "${NCCL_LIBRARY_DIR}/libnccl_static.a")
  set(NCCL_STATIC_LIBRARY "${NCCL_LIBRARY_DIR}/libnccl_static.a")
  if(NOT TARGET NCCL::nccl_static)
    add_library(NCCL::nccl_static STATIC IMPORTED)
    set_target_properties(NCCL::nccl_static PROPERTIES
      IMPORTED_LOCATION "${NCCL_STATIC_LIBRARY}"
      INTERFACE_INCLUDE_DIRECTORIES "${_nccl_includes}")
    if(TARGET CUDA::{{.Runtime}})
      set_property(TARGET NCCL::nccl_static PROPERTY INTERFACE_LINK_LIBRARIES CUDA::{{.Runtime}})
    else()
      set_property(TARGET NCCL::nccl_static PROPERTY INTERFACE_LINK_LIBRARIES {{.Runtime}})
    endif()
    set_property(TARGET NCCL::nccl_static APPEND PROPERTY INTERFACE_LINK_LIBRARIES {{join .Needs " "}})
  endif()
  if(CUDAToolkit_FOUND AND NOT CUDAToolkit_VERSION_MAJOR EQUAL {{.CUDA.Major}} AND NOT ${CMAKE_FIND_PACKAGE_NAME}_FIND_QUIETLY)
    message(STATUS "NCCL::nccl_static needs the runtime of CUDA {{.CUDA}}, and CMake found CUDA ${CUDAToolkit_VERSION}. "
      "To link it, set CUDAToolkit_ROOT.")
  endif()
endif()
{{- end}}
unset(_nccl_includes)
