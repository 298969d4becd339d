file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(kiln_sources STATIC ${sources})
target_link_libraries(kiln_sources PUBLIC kiln_daemon)
