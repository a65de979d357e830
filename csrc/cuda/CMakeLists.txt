# The CUDA extension. Its runtime is linked statically, and cuBLAS is loaded when first needed.
if(CMAKE_VERSION VERSION_LESS 3.25.2)
  message(FATAL_ERROR "C++20 with nvcc needs CMake 3.25.2 or later: pip install --upgrade cmake")
endif()
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  set(CMAKE_CUDA_ARCHITECTURES 80-real 90 100-real 120-real)  # 90 adds PTX, for other GPUs
else()
  # For sm_120, nvcc 13.0 spills 8 bytes in one kernel, so the default list is not checked.
  set(spill_warnings -Xptxas=-warn-spills,-warn-lmem-usage)
endif()
set(CMAKE_CUDA_STANDARD 20)
set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
enable_language(CUDA)
find_package(CUDAToolkit 13 REQUIRED)

pybind11_add_module(_cuda NO_EXTRAS ${cuda_sources} ${cuda_kernels})
# Each binding source compiles pybind11's code again, which one translation unit avoids.
set_source_files_properties(${cuda_bindings} PROPERTIES UNITY_GROUP bindings)
set_target_properties(_cuda PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
target_compile_definitions(_cuda PRIVATE RNNFAST_TOOLKIT_LIBRARIES="${CUDAToolkit_LIBRARY_DIR}")
target_link_libraries(_cuda PRIVATE rnnfast_plan rnnfast_call CUDA::cudart_static ${CMAKE_DL_LIBS})
# Keeps our copy of the runtime apart from torch's and CuPy's.
target_link_options(_cuda PRIVATE LINKER:--exclude-libs,ALL)

# The kernels use std::array.
set(nvcc_flags --expt-relaxed-constexpr --threads=0 ${spill_warnings})
if(RNNFAST_WERROR)
  list(APPEND nvcc_flags -Werror=all-warnings)
endif()
target_compile_options(_cuda PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${nvcc_flags}>")
# clang-tidy reads these sources as the emulator compiles them.
set_target_properties(_cuda PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
install(TARGETS _cuda DESTINATION rnnfast)
