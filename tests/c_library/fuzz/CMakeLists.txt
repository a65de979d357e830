cmake_minimum_required(VERSION 3.24)
project(fuzz LANGUAGES CXX)

set(RNNFAST_SANITIZE ON CACHE BOOL "")
add_compile_definitions(FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION)
add_subdirectory(../../.. rnnfast)
# The kernels' branches depend only on sizes, so their coverage would guide nothing.
foreach(target rnnfast_c rnnfast_api rnnfast_plan rnnfast_engine)
  target_compile_options(${target} PRIVATE -fsanitize=fuzzer-no-link)
endforeach()

add_executable(fuzz_load load.cpp)
target_compile_options(fuzz_load PRIVATE -g1 -fsanitize=fuzzer,address,undefined)
target_link_options(fuzz_load PRIVATE -fsanitize=fuzzer,address,undefined)
target_link_libraries(fuzz_load PRIVATE rnnfast::rnnfast)
