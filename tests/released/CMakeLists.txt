list(GET CUDAToolkit_INCLUDE_DIRS 0 cuda_headers)
add_test(NAME released_client
         COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check.sh ${PROJECT_BINARY_DIR} ${cuda_headers})
set_tests_properties(released_client PROPERTIES SKIP_RETURN_CODE 77)
