file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(kiln_model STATIC ${sources})
target_link_libraries(kiln_model PUBLIC kiln_base PRIVATE kiln_cli_support nlohmann_json::nlohmann_json)
