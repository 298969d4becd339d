find_package(Python 3.10 COMPONENTS Interpreter)
if(NOT TARGET kiln_python)
  return()
endif()

# With no GPU every file skips itself, and pytest exits with 5.
add_test(NAME gpu.kernels
         COMMAND ${Python_EXECUTABLE} -m pytest -q -rs -p no:cacheprovider ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(gpu.kernels PROPERTIES
  ENVIRONMENT PYTHONPATH=${PROJECT_BINARY_DIR}/python
  ENVIRONMENT_MODIFICATION PATH=path_list_prepend:${CMAKE_RUNTIME_OUTPUT_DIRECTORY}
  SKIP_RETURN_CODE 5 TIMEOUT 1800)
