# A libcuda.so.1 with no GPU behind it. It has a folder of its own, so that only a test that links
# it, or puts that folder on LD_LIBRARY_PATH, ever finds it.
file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(kiln_fake_driver SHARED ${sources})
target_include_directories(kiln_fake_driver SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
target_link_libraries(kiln_fake_driver PUBLIC kiln_options)
set_target_properties(kiln_fake_driver PROPERTIES
  OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/fake_driver)
