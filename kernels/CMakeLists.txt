file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
file(GLOB_RECURSE device_headers CONFIGURE_DEPENDS *.cuh)

set(embedded ${CMAKE_CURRENT_BINARY_DIR}/device_headers.inc)
add_custom_command(
  OUTPUT ${embedded}
  COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -DOUTPUT=${embedded}
          -P ${CMAKE_CURRENT_SOURCE_DIR}/embed_headers.cmake
  DEPENDS ${device_headers} embed_headers.cmake
  VERBATIM)

add_library(kiln_kernels STATIC ${sources} ${embedded})
target_include_directories(kiln_kernels SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(kiln_kernels PUBLIC kiln_base kiln_proto)
target_compile_options(kiln_kernels PRIVATE ${KILN_HOT_FLAGS})
