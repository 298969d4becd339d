# Stands in for the top CMakeLists.txt when a wheel is made from a finished build: it runs that
# build's install rules, so that nothing is compiled again.
cmake_minimum_required(VERSION 3.25)
project(kiln_prebuilt NONE)
install(SCRIPT ${KILN_BUILD}/cmake_install.cmake COMPONENT python)
