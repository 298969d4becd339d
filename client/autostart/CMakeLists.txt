file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(kiln_autostart STATIC ${sources})
target_link_libraries(kiln_autostart PUBLIC kiln_options)
set_target_properties(kiln_autostart PROPERTIES CXX_VISIBILITY_PRESET hidden)
