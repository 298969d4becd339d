pkg_check_modules(jsoncpp REQUIRED IMPORTED_TARGET GLOBAL jsoncpp)

file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(kiln_model STATIC ${sources})
target_link_libraries(kiln_model PUBLIC kiln_tools_support PRIVATE PkgConfig::jsoncpp)
