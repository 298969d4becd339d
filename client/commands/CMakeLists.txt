# The client of the Commands service. It uses neither Abseil nor protobuf's C++ library, because the
# Triton cache manager takes it into other people's processes.
file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(kiln_commands STATIC ${sources})
target_link_libraries(kiln_commands PUBLIC kiln_autostart PRIVATE kiln_transport Threads::Threads)
set_target_properties(kiln_commands PROPERTIES CXX_VISIBILITY_PRESET hidden)
