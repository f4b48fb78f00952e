# Finds NCCL in the steps that PyTorch's build takes, and fails with the words by which explain knows each step.
cmake_minimum_required(VERSION 3.18)
project(torchlike CXX)

if(NOT "$ENV{USE_SYSTEM_NCCL}")
  message(FATAL_ERROR "PyTorch would now build an NCCL of its own, and link it statically")
endif()

set(name nccl)
if("$ENV{USE_STATIC_NCCL}")
  message(STATUS "USE_STATIC_NCCL is set")
  set(name nccl_static)
endif()

# As in PyTorch, both results are cached, and so outlive the variables that led to them.
find_path(headers nccl.h HINTS $ENV{NCCL_INCLUDE_DIR})
find_library(library ${name} HINTS $ENV{NCCL_LIB_DIR})
if(NOT headers OR NOT library)
  message(FATAL_ERROR "Could NOT find NCCL")
endif()

file(STRINGS ${headers}/nccl.h major REGEX "define NCCL_MAJOR")
if(NOT major)
  message(FATAL_ERROR "The NCCL version is either not 2+ or not determinable")
endif()

# The probe gets the library and nothing else, so a static one lacks the CUDA runtime.
try_run(status is_built ${PROJECT_BINARY_DIR} ${PROJECT_SOURCE_DIR}/probe.cc
  CMAKE_FLAGS -DINCLUDE_DIRECTORIES=${headers} LINK_LIBRARIES ${library})
if(NOT is_built OR NOT status EQUAL 0)
  message(FATAL_ERROR "Found NCCL header version and library version do not match")
endif()

add_library(torch_cuda SHARED probe.cc)
target_include_directories(torch_cuda PRIVATE ${headers})
target_link_libraries(torch_cuda ${library})
