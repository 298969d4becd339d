find_package(Python 3.10 COMPONENTS Interpreter)
if(NOT Python_FOUND)
  return()
endif()

add_test(NAME bench.reports
         COMMAND ${Python_EXECUTABLE} -m pytest -q -p no:cacheprovider ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(bench.reports PROPERTIES
  ENVIRONMENT PYTHONPATH=${PROJECT_SOURCE_DIR}/bench/gemm)
