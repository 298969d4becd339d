# The real NVRTC under an older version number.
cmake_path(GET CUDA_nvrtc_LIBRARY PARENT_PATH nvrtc_directory)
find_library(KILN_NVRTC_BUILTINS nvrtc-builtins HINTS ${nvrtc_directory} REQUIRED)
set(old_toolkits ${CMAKE_CURRENT_BINARY_DIR}/toolkits)
foreach(version 11080 12030)
  add_library(nvrtc_${version} MODULE old_nvrtc.c)
  target_compile_definitions(nvrtc_${version} PRIVATE VERSION=${version})
  target_link_options(nvrtc_${version} PRIVATE LINKER:--no-as-needed)
  target_link_libraries(nvrtc_${version} PRIVATE ${CUDA_nvrtc_LIBRARY} ${KILN_NVRTC_BUILTINS})
  set_target_properties(nvrtc_${version} PROPERTIES
    OUTPUT_NAME nvrtc SUFFIX .so.old LIBRARY_OUTPUT_DIRECTORY ${old_toolkits}/${version}/lib)
endforeach()

add_library(old_driver MODULE old_driver.c)
set_target_properties(old_driver PROPERTIES
  OUTPUT_NAME cuda SUFFIX .so.1 LIBRARY_OUTPUT_DIRECTORY ${old_toolkits}/driver)

add_executable(without_landlock without_landlock.c)

set(KILN_CUTLASS_INCLUDE ${PROJECT_SOURCE_DIR}/.venv/cutlass/cutlass_library/source/include
    CACHE PATH "CUTLASS's headers; the default is where deploy/setup.sh puts them")

file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_executable(compiler_test ${sources})
add_dependencies(compiler_test kiln nvrtc_11080 nvrtc_12030 old_driver without_landlock)
target_compile_definitions(compiler_test PRIVATE
  CUTLASS_INCLUDE="${KILN_CUTLASS_INCLUDE}"
  EXAMPLE_KERNELS="${PROJECT_SOURCE_DIR}/examples/kernels"
  KILN_PATH="$<TARGET_FILE:kiln>"
  OLD_TOOLKITS="${old_toolkits}"
  WITHOUT_LANDLOCK_PATH="$<TARGET_FILE:without_landlock>")
target_link_libraries(compiler_test PRIVATE kiln_frontends kiln_test_support GTest::gmock)
gtest_discover_tests(compiler_test DISCOVERY_MODE PRE_TEST)

# pytest exits with 5 when it skips the whole file, as it does without a GPU.
find_package(Python REQUIRED COMPONENTS Interpreter)
add_test(NAME example_kernels_on_gpu
         COMMAND ${Python_EXECUTABLE} -m pytest -q -rs -p no:cacheprovider ${CMAKE_CURRENT_SOURCE_DIR}/gpu)
set_tests_properties(example_kernels_on_gpu PROPERTIES SKIP_RETURN_CODE 5 ENVIRONMENT_MODIFICATION
  "PATH=path_list_prepend:${CMAKE_RUNTIME_OUTPUT_DIRECTORY};PYTHONPATH=path_list_prepend:${PROJECT_BINARY_DIR}/python;CUTLASS_INCLUDE=set:${KILN_CUTLASS_INCLUDE}")
