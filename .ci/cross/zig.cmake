# A toolchain that cross-compiles with the Clang in the `ziglang` package. The environment names the
# target in ZIG_TARGET, such as aarch64-macos.13.0, and the folder of .ci/cross/zig's links in
# ZIG_TOOLS.
string(REGEX MATCH "^([^-]+)-([a-z]+)" unused $ENV{ZIG_TARGET})
set(CMAKE_SYSTEM_PROCESSOR ${CMAKE_MATCH_1})
set(system_of_windows Windows)
set(system_of_macos Darwin)
set(system_of_linux Linux)
set(CMAKE_SYSTEM_NAME ${system_of_${CMAKE_MATCH_2}})

set(CMAKE_CXX_COMPILER $ENV{ZIG_TOOLS}/c++)
set(CMAKE_AR $ENV{ZIG_TOOLS}/ar)
set(CMAKE_RANLIB $ENV{ZIG_TOOLS}/ranlib)
set(CMAKE_RC_COMPILER $ENV{ZIG_TOOLS}/rc)
set(CMAKE_INSTALL_NAME_TOOL true)
set(CMAKE_LINK_DEPENDS_USE_LINKER OFF)
