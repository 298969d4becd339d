find_package(Python 3.10 COMPONENTS Interpreter)
if(NOT TARGET kiln_python)
  return()
endif()

set(environment
    PYTHONPATH=${PROJECT_BINARY_DIR}/python
    KILN_BUILD=${PROJECT_BINARY_DIR}
    CUDA_HOME=${CUDAToolkit_BIN_DIR}/..)
set(pytest ${Python_EXECUTABLE} -m pytest -q -rs -p no:cacheprovider)
set(real_jits ${CMAKE_CURRENT_SOURCE_DIR}/test_real_jits.py)
add_test(NAME exec.stand_ins COMMAND ${pytest} ${CMAKE_CURRENT_SOURCE_DIR} --ignore ${real_jits})
set_tests_properties(exec.stand_ins PROPERTIES ENVIRONMENT "${environment}" COST 60)

add_test(NAME exec.real_jits COMMAND ${pytest} ${real_jits})
set_tests_properties(exec.real_jits PROPERTIES ENVIRONMENT "${environment}" LABELS engines)
