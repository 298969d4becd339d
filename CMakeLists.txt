# Not 3.25: asked for that, Debian 12's FindCUDAToolkit fails on toolkits that lack nvToolsExt.
cmake_minimum_required(VERSION 3.24...3.25)
project(kiln VERSION 0.2.0 LANGUAGES C CXX)

option(KILN_BUILD_TESTS "Build the tests" ON)
option(KILN_BUILD_BENCHMARKS "Build the benchmarks" ON)
option(KILN_WERROR "Treat warnings as errors" OFF)
set(KILN_HOT_FLAGS "" CACHE STRING "Further compiler flags for the planner and the solver")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

include(GNUInstallDirs)
include(tests/sanitizers.cmake)
file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set(CMAKE_INSTALL_RPATH "$ORIGIN/${bin_to_lib}" CACHE STRING "Where programs find libkiln")

# Where deploy/setup.sh puts a toolkit, on a machine that has none.
if(NOT CUDAToolkit_ROOT AND EXISTS ${PROJECT_SOURCE_DIR}/.toolkit/bin/nvcc)
  set(CUDAToolkit_ROOT ${PROJECT_SOURCE_DIR}/.toolkit)
endif()
find_package(Threads REQUIRED)
find_package(CUDAToolkit REQUIRED)
find_package(absl REQUIRED)
find_package(Protobuf REQUIRED)
# Not through pkg-config, which takes a minute to walk its Abseil dependencies.
find_package(gRPC CONFIG REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(protobuf_c REQUIRED IMPORTED_TARGET GLOBAL libprotobuf-c)

# Every target of our own code links this: includes are spelled from the repository root.
add_library(kiln_options INTERFACE)
target_include_directories(kiln_options INTERFACE ${PROJECT_SOURCE_DIR})
target_compile_definitions(kiln_options INTERFACE KILN_VERSION="${PROJECT_VERSION}")
target_compile_options(kiln_options INTERFACE
  -Wall -Wextra -Wno-missing-field-initializers $<$<BOOL:${KILN_WERROR}>:-Werror>)
# GCC raises these wrongly: the first in unity builds, the second in its own std::string.
target_compile_options(kiln_options INTERFACE
  "$<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-subobject-linkage;-Wno-restrict>")
add_link_options(LINKER:--as-needed)

# Adds each of the folders that holds a CMakeLists.txt.
function(kiln_add_folders)
  list(TRANSFORM ARGN APPEND /CMakeLists.txt OUTPUT_VARIABLE patterns)
  foreach(pattern IN LISTS patterns)
    file(GLOB lists CONFIGURE_DEPENDS ${pattern})
    foreach(list IN LISTS lists)
      cmake_path(GET list PARENT_PATH folder)
      add_subdirectory(${folder})
    endforeach()
  endforeach()
endfunction()

kiln_add_folders(proto base kernels cache daemon client/tools/* client/* deploy)
if(KILN_BUILD_TESTS)
  enable_testing()
  find_package(GTest REQUIRED)
  # Optimising a test's own code takes far longer than it saves.
  target_compile_options(GTest::gtest INTERFACE -O0)
  include(GoogleTest)
  kiln_add_folders(tests/*)
endif()
if(KILN_BUILD_BENCHMARKS)
  kiln_add_folders(bench/*)
endif()
