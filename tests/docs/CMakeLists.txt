find_package(Python 3.10 COMPONENTS Interpreter)
if(NOT TARGET kiln_python)
  return()
endif()

add_test(NAME manual
         COMMAND ${Python_EXECUTABLE} -m pytest -q -rs -p no:cacheprovider ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(manual PROPERTIES ENVIRONMENT KILN_BUILD=${PROJECT_BINARY_DIR})
