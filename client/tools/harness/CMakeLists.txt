file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(kiln_harness STATIC ${sources})
target_link_libraries(kiln_harness PUBLIC kiln_tools_support kiln_driver kiln_client)
