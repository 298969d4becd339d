find_package(Python 3.10 COMPONENTS Interpreter)
if(NOT TARGET kiln_python)
  return()
endif()

set(environment
    PYTHONPATH=${PROJECT_BINARY_DIR}/python
    LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/fake_driver
    KILN_BUILD=${PROJECT_BINARY_DIR})
set(pytest ${Python_EXECUTABLE} -m pytest -q -p no:cacheprovider)
set(engine_tests ${CMAKE_CURRENT_SOURCE_DIR}/engines)
set(plugin_tests ${CMAKE_CURRENT_SOURCE_DIR}/plugins)
add_test(NAME python.package
         COMMAND ${pytest} ${CMAKE_CURRENT_SOURCE_DIR} --ignore ${engine_tests} --ignore ${plugin_tests})
# The longest test: a cost makes CTest start it first.
set_tests_properties(python.package PROPERTIES ENVIRONMENT "${environment}" COST 200)

add_test(NAME python.engines COMMAND ${pytest} -rs ${engine_tests})
set_tests_properties(python.engines PROPERTIES ENVIRONMENT "${environment}" LABELS engines)
foreach(engine IN ITEMS vllm sglang)
  add_test(NAME python.${engine}_plugin COMMAND ${pytest} -rs ${plugin_tests} -k ${engine})
  set_tests_properties(python.${engine}_plugin PROPERTIES ENVIRONMENT "${environment}" LABELS engines)
endforeach()

cmake_path(GET Python_EXECUTABLE PARENT_PATH python_folder)
add_test(NAME python.install
         COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check_install.sh ${PROJECT_BINARY_DIR})
set_tests_properties(python.install PROPERTIES
  ENVIRONMENT_MODIFICATION PATH=path_list_prepend:${python_folder} SKIP_RETURN_CODE 77)
