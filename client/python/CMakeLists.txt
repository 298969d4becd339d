# Builds the importable package in <build>/python.
find_package(Python 3.10 COMPONENTS Interpreter Development.Module)
if(NOT TARGET kiln_client)
  return()
endif()
if(NOT Python_FOUND)
  message(STATUS "No Python 3.10 headers: the Python package will not be built")
  return()
endif()

set(site ${PROJECT_BINARY_DIR}/python)

file(GLOB sources CONFIGURE_DEPENDS native/*.cc)
add_library(kiln_python_native MODULE ${sources})
target_include_directories(kiln_python_native SYSTEM PRIVATE
                           ${Python_INCLUDE_DIRS} ${CUDAToolkit_INCLUDE_DIRS})
target_link_libraries(kiln_python_native PRIVATE kiln_options kiln_client ${CMAKE_DL_LIBS})
set_target_properties(kiln_python_native PROPERTIES
  PREFIX "" OUTPUT_NAME _native SUFFIX .abi3.so
  LIBRARY_OUTPUT_DIRECTORY ${site}/kiln
  CXX_VISIBILITY_PRESET hidden
  BUILD_RPATH_USE_ORIGIN ON)
# A RUNPATH would hide the interpreter's own search path. Under conda we would then load the
# system's libstdc++, which is too old for a torch imported after us.
target_link_options(kiln_python_native PRIVATE LINKER:--disable-new-dtags)

file(GLOB_RECURSE modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}
     kiln/*.py kiln/*.pyi kiln/*.typed)
foreach(module IN LISTS modules)
  add_custom_command(
    OUTPUT ${site}/${module}
    COMMAND ${CMAKE_COMMAND} -E copy ${CMAKE_CURRENT_SOURCE_DIR}/${module} ${site}/${module}
    DEPENDS ${module}
    VERBATIM)
endforeach()
list(TRANSFORM modules PREPEND ${site}/)
add_custom_target(kiln_python ALL DEPENDS ${modules})
add_dependencies(kiln_python kiln_python_native)
