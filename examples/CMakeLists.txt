# Builds the C examples against an installed libnnparity:
#
#     cmake -S examples -B out -DCMAKE_PREFIX_PATH=PREFIX && cmake --build out
cmake_minimum_required(VERSION 4.4)
project(nnparity_examples C)

find_package(nnparity 1.1 REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(CMOCKA IMPORTED_TARGET cmocka)

foreach(name compare convert toolchain)
  add_executable(${name} ${name}.c)
  target_link_libraries(${name} PRIVATE nnparity::nnparity)
endforeach()

# A backend needs only the headers: the command that loads it provides the functions.
add_library(fixed_point MODULE backends/fixed_point.c)
set_target_properties(fixed_point PROPERTIES PREFIX "")
target_link_libraries(fixed_point PRIVATE $<COMPILE_ONLY:nnparity::nnparity> m)

if(CMOCKA_FOUND)
  enable_testing()
  add_executable(test_parity test_parity.c)
  target_link_libraries(test_parity PRIVATE nnparity::nnparity PkgConfig::CMOCKA)
  add_test(NAME parity COMMAND test_parity)
endif()
