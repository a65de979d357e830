cmake_minimum_required(VERSION 3.24)

string(CONCAT clang_advice "On Windows, rnnfast needs clang++, as MSVC lacks vector types and MinGW's GCC "
       "misaligns AVX registers. Install it with `winget install LLVM.LLVM`, beside Visual Studio's "
       "C++ Build Tools, and build with Ninja.")
if(CMAKE_HOST_WIN32 AND NOT DEFINED CMAKE_CXX_COMPILER AND NOT DEFINED ENV{CXX})
  find_program(CMAKE_CXX_COMPILER clang++ PATHS "$ENV{ProgramFiles}/LLVM/bin")
  if(NOT CMAKE_CXX_COMPILER)
    message(FATAL_ERROR "${clang_advice}")
  endif()
endif()
project(rnnfast LANGUAGES CXX)
if(WIN32 AND (MSVC OR NOT CMAKE_CXX_COMPILER_ID STREQUAL Clang))
  message(FATAL_ERROR "${clang_advice}")
endif()

# scikit-build-core sets SKBUILD to 2, which `option` would take for false.
if(SKBUILD)
  set(built_by_pip ON)
endif()
option(RNNFAST_PYTHON "Build the Python extension" ${built_by_pip})
option(RNNFAST_SHARED "Build and install the shared library" ${PROJECT_IS_TOP_LEVEL})
# Elsewhere, PyTorch brings an OpenMP runtime of its own, and two in one process can abort it.
string(COMPARE EQUAL ${CMAKE_SYSTEM_NAME} Linux is_linux)
option(RNNFAST_OPENMP "Take threads from OpenMP, not from rnnfast's own pool" ${is_linux})
option(RNNFAST_CUDA "Also build the CUDA extension" OFF)
option(RNNFAST_TESTS "Define the target `emulator`, for the tests" OFF)
option(RNNFAST_WERROR "Treat warnings as errors" OFF)
option(RNNFAST_SANITIZE "Build with AddressSanitizer and UBSan" OFF)
option(RNNFAST_SANITIZE_THREADS "Build with ThreadSanitizer, which needs RNNFAST_OPENMP=OFF" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

find_package(Threads REQUIRED)
if(RNNFAST_OPENMP)
  find_package(OpenMP COMPONENTS CXX)
endif()

include_directories(csrc csrc/include)
# Multiply-adds are fused only where the code says so: a row must round alike in every loop.
set(flags -Wall -Wextra -Wno-missing-field-initializers -ffp-contract=off -fno-math-errno)
if(RNNFAST_WERROR)
  list(APPEND flags -Werror)
endif()
if(RNNFAST_SANITIZE)
  add_compile_definitions(RNNFAST_SANITIZE _GLIBCXX_ASSERTIONS)
  list(APPEND flags -O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all)
  add_link_options(-fsanitize=address,undefined)
elseif(RNNFAST_SANITIZE_THREADS)
  list(APPEND flags -O1 -g1 -fsanitize=thread)
  add_link_options(-fsanitize=thread)
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${flags}>")

# The cells, their graphs and the planner, which every device shares.
file(GLOB plan_sources CONFIGURE_DEPENDS csrc/plan/*.cpp csrc/cells/*.cpp csrc/graph/*.cpp)
add_library(rnnfast_plan OBJECT ${plan_sources})

add_library(rnnfast_api OBJECT csrc/api/sequences.cpp csrc/api/stream.cpp)

file(GLOB_RECURSE engine_sources CONFIGURE_DEPENDS csrc/cpu/*.cpp csrc/platform/*.cpp)
list(FILTER engine_sources EXCLUDE REGEX /kernels/table.cpp$)
add_library(rnnfast_engine STATIC ${engine_sources} $<TARGET_OBJECTS:rnnfast_plan>
            $<TARGET_OBJECTS:rnnfast_api>)
add_library(rnnfast::rnnfast ALIAS rnnfast_engine)
target_include_directories(rnnfast_engine INTERFACE csrc/include)
target_compile_features(rnnfast_engine INTERFACE cxx_std_20)
target_link_libraries(rnnfast_engine PRIVATE Threads::Threads)
if(OpenMP_CXX_FOUND)
  target_link_libraries(rnnfast_engine PRIVATE OpenMP::OpenMP_CXX)
endif()

# The kernels are one source, compiled for each instruction set into a namespace of its own.
function(add_kernels name)
  string(TOUPPER ${name} upper)
  target_compile_definitions(rnnfast_engine PRIVATE RNNFAST_WITH_${upper})
  add_library(kernels_${name} OBJECT csrc/cpu/kernels/table.cpp)
  target_compile_definitions(kernels_${name} PRIVATE RNNFAST_TARGET=${name})
  target_compile_options(kernels_${name} PRIVATE ${${name}_flags})
  if(RNNFAST_SANITIZE)
    # These checks keep a tile's sums out of registers, which makes the tests too slow to run.
    # AddressSanitizer still sees every load and store of a buffer.
    target_compile_options(kernels_${name} PRIVATE -O2 -fno-sanitize-address-use-after-scope
                           -fno-sanitize=null,alignment,object-size,pointer-overflow)
    # GCC 14 moves locals to a fake stack without the alignment that its AVX-512 stores assume.
    target_compile_options(kernels_${name} PRIVATE --param=asan-use-after-return=0)
  endif()
  target_sources(rnnfast_engine PRIVATE $<TARGET_OBJECTS:kernels_${name}>)
endfunction()

set(avx2_flags -mavx2 -mfma)
set(avx512_flags -mavx512f -mavx512dq -mavx512vl -mavx512bw -mfma -mprefer-vector-width=512)
set(kernel_targets baseline)
set(processor ${CMAKE_SYSTEM_PROCESSOR})
if(APPLE AND CMAKE_OSX_ARCHITECTURES)
  set(processor "${CMAKE_OSX_ARCHITECTURES}")
endif()
if(processor MATCHES "^(x86_64|AMD64)$")
  list(APPEND kernel_targets avx2 avx512)
  # Sanitized kernels compile slowly, so keep only the best target that this processor runs.
  if(RNNFAST_SANITIZE OR RNNFAST_SANITIZE_THREADS)
    include(CheckCXXSourceRuns)
    set(CMAKE_REQUIRED_INCLUDES ${PROJECT_SOURCE_DIR}/csrc)
    set(kernel_targets baseline)
    foreach(name avx2 avx512)
      check_cxx_source_runs("#include \"platform/features.cpp\"
                             int main() { return !rnnfast::has_${name}(); }" runs_${name})
      if(runs_${name})
        set(kernel_targets ${name})
      endif()
    endforeach()
  endif()
endif()
foreach(name ${kernel_targets})
  add_kernels(${name})
endforeach()

include(cmake/c_library.cmake)

if(NOT RNNFAST_PYTHON)
  return()
endif()

find_package(pybind11 CONFIG REQUIRED)
add_library(rnnfast_call OBJECT csrc/bindings/call.cpp)
target_link_libraries(rnnfast_call PRIVATE pybind11::module)

file(GLOB binding_sources CONFIGURE_DEPENDS csrc/bindings/cpu/*.cpp)
pybind11_add_module(_core NO_EXTRAS ${binding_sources})
target_link_libraries(_core PRIVATE rnnfast_engine rnnfast_call)
# Each binding source compiles pybind11's code again, which one translation unit avoids. Release
# builds keep them apart, because merging changes inlining and hides them from clang-tidy.
if(RNNFAST_SANITIZE OR RNNFAST_SANITIZE_THREADS)
  set_target_properties(_core PROPERTIES UNITY_BUILD ON)
endif()
install(TARGETS _core DESTINATION rnnfast)
include(cmake/notices.cmake)

file(GLOB cuda_bindings CONFIGURE_DEPENDS csrc/bindings/cuda/*.cpp)
file(GLOB_RECURSE cuda_sources CONFIGURE_DEPENDS csrc/cuda/*.cpp)
list(APPEND cuda_sources ${cuda_bindings})
file(GLOB_RECURSE cuda_kernels CONFIGURE_DEPENDS csrc/cuda/*.cu)
if(RNNFAST_CUDA)
  add_subdirectory(csrc/cuda)
endif()
if(RNNFAST_TESTS)
  add_subdirectory(tests/gpu/emulator EXCLUDE_FROM_ALL)
endif()
