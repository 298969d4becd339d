# Stands in for the top CMakeLists.txt in check_install.sh: it runs the real install rules of a
# finished build, so that the checks do not compile everything twice more.
cmake_minimum_required(VERSION 3.25)
project(kiln_prebuilt NONE)
install(SCRIPT ${KILN_BUILD}/cmake_install.cmake COMPONENT python)
