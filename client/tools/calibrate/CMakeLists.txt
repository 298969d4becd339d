find_package(Eigen3 REQUIRED NO_MODULE)

file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(kiln_calibrate STATIC ${sources})
target_link_libraries(kiln_calibrate PUBLIC kiln_tools_support PRIVATE kiln_harness Eigen3::Eigen)
set_property(SOURCE nnls.cc PROPERTY COMPILE_OPTIONS ${KILN_HOT_FLAGS})
