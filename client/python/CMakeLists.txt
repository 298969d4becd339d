# Builds the importable package in <build>/python.
find_package(Python 3.10 COMPONENTS Interpreter Development.Module)
if(NOT Python_FOUND)
  message(STATUS "No Python 3.10 headers: the Python package will not be built")
  return()
endif()

set(site ${PROJECT_BINARY_DIR}/python)

file(GLOB sources CONFIGURE_DEPENDS native/*.cc)
add_library(kiln_python_native MODULE ${sources})
target_include_directories(kiln_python_native SYSTEM PRIVATE ${Python_INCLUDE_DIRS})
target_link_libraries(kiln_python_native PRIVATE kiln_client kiln_driver kiln_commands)
set_target_properties(kiln_python_native PROPERTIES
  PREFIX "" OUTPUT_NAME _native SUFFIX .abi3.so
  LIBRARY_OUTPUT_DIRECTORY ${site}/kiln
  CXX_VISIBILITY_PRESET hidden
  BUILD_RPATH_USE_ORIGIN ON)
# A RUNPATH would hide the interpreter's own search path. Under conda we would then load the
# system's libstdc++, which is too old for a torch imported after us.
target_link_options(kiln_python_native PRIVATE LINKER:--disable-new-dtags)

file(GLOB_RECURSE modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}
     kiln/*.py kiln/*.pyi kiln/*.typed kiln/PKG-INFO* kiln/entry_points.*)
foreach(module IN LISTS modules)
  add_custom_command(
    OUTPUT ${site}/${module}
    COMMAND ${CMAKE_COMMAND} -E copy ${CMAKE_CURRENT_SOURCE_DIR}/${module} ${site}/${module}
    DEPENDS ${module}
    VERBATIM)
endforeach()
list(TRANSFORM modules PREPEND ${site}/)

# The gRPC stubs are kiln.v1, so they can be imported only if they lie within the package.
file(GLOB protos CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/proto/kiln/v1/*.proto)
foreach(proto IN LISTS protos)
  cmake_path(GET proto STEM name)
  set(stem ${site}/kiln/v1/${name})
  list(APPEND stubs ${stem}_pb2.py ${stem}_pb2.pyi ${stem}_pb2_grpc.py)
endforeach()
add_custom_command(
  OUTPUT ${stubs}
  COMMAND protobuf::protoc -I${PROJECT_SOURCE_DIR}/proto --python_out=${site} --pyi_out=${site}
          --grpc_out=${site} --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_python_plugin> ${protos}
  DEPENDS ${protos}
  VERBATIM)
add_custom_target(kiln_python ALL DEPENDS ${modules} ${stubs})
add_dependencies(kiln_python kiln_python_native)

# What the wheel holds beyond the Python sources. An ordinary install leaves it out.
set(in_wheel COMPONENT python EXCLUDE_FROM_ALL)
set_target_properties(kiln_python_native PROPERTIES INSTALL_RPATH $ORIGIN/lib)
install(TARGETS kiln_python_native LIBRARY DESTINATION kiln ${in_wheel})
install(FILES ${stubs} DESTINATION kiln/v1 ${in_wheel})
install(TARGETS kiln kilnd RUNTIME DESTINATION kiln/bin ${in_wheel})
# A wheel cannot hold links, so the library goes in under the name that programs ask for.
install(FILES $<TARGET_FILE:kiln_client> RENAME $<TARGET_SONAME_FILE_NAME:kiln_client>
        DESTINATION kiln/lib ${in_wheel})
