cmake_minimum_required(VERSION 3.24)
project(find_speech LANGUAGES C)

find_package(rnnfast REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(sndfile REQUIRED IMPORTED_TARGET sndfile)

add_executable(find_speech main.c)
target_link_libraries(find_speech PRIVATE rnnfast::rnnfast PkgConfig::sndfile)
