find_package(Python REQUIRED COMPONENTS Interpreter)
add_test(NAME deploy_test
         COMMAND ${Python_EXECUTABLE} -m pytest -q -rs -p no:cacheprovider ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(deploy_test PROPERTIES ENVIRONMENT
  "KILN_BUILD=${PROJECT_BINARY_DIR};CUDAToolkit_ROOT=${CUDAToolkit_BIN_DIR}/..")

# The example is built for real outside the tree, by the test. This only brings it under the linter.
add_library(example_server OBJECT ${PROJECT_SOURCE_DIR}/examples/server/server.cc)
target_include_directories(example_server SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
target_link_libraries(example_server PRIVATE kiln_options kiln_client)
