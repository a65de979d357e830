# The CUDA module's own sources, compiled for the CPU against the headers in include/.
file(GLOB emulator_sources CONFIGURE_DEPENDS *.cpp)
pybind11_add_module(emulator NO_EXTRAS ${cuda_sources} ${cuda_kernels} ${emulator_sources})
set_source_files_properties(${cuda_kernels} PROPERTIES LANGUAGE CXX)
set_target_properties(emulator PROPERTIES OUTPUT_NAME _cuda
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/emulator)
# As for _core, a sanitized build compiles the bindings as one translation unit.
set_source_files_properties(${cuda_bindings} PROPERTIES UNITY_GROUP bindings)
set_target_properties(emulator PROPERTIES UNITY_BUILD ${RNNFAST_SANITIZE} UNITY_BUILD_MODE GROUP)
target_include_directories(emulator BEFORE PRIVATE include)
target_compile_definitions(emulator PRIVATE RNNFAST_TOOLKIT_LIBRARIES="")
target_link_libraries(emulator PRIVATE rnnfast_plan rnnfast_call ${CMAKE_DL_LIBS})
# Fibers switch stacks behind the back of the shadow stack and of AddressSanitizer's fake one.
target_compile_options(emulator PRIVATE -O2 -Wno-unknown-pragmas -fcf-protection=none
                       $<$<BOOL:${RNNFAST_SANITIZE}>:-O1 --param=asan-use-after-return=0>)
