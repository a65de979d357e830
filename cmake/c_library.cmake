# The C interface: its part of the static library, the shared library, and what is installed.

# A build by pip finds the headers in the Python package that its build requires.
find_path(RNNFAST_JSON_INCLUDE nlohmann/json.hpp PATH_SUFFIXES nlohmann_json/include)
if(NOT RNNFAST_JSON_INCLUDE)
  set(advice "The C interface needs nlohmann/json 3.11 or later: install it, as with `apt-get "
             "install nlohmann-json3-dev`, or set RNNFAST_JSON_INCLUDE to its include folder.")
  if(PROJECT_IS_TOP_LEVEL)
    message(FATAL_ERROR ${advice})
  endif()
  # A project that uses only rnnfast::Stream needs no parser.
  message(STATUS ${advice})
  return()
endif()

file(GLOB file_sources CONFIGURE_DEPENDS csrc/api/file/*.cpp)
add_library(rnnfast_c OBJECT csrc/api/c_interface.cpp ${file_sources})
target_include_directories(rnnfast_c SYSTEM PRIVATE ${RNNFAST_JSON_INCLUDE})
target_sources(rnnfast_engine PRIVATE $<TARGET_OBJECTS:rnnfast_c>)
if(NOT RNNFAST_SHARED)
  return()
endif()

target_compile_definitions(rnnfast_c PRIVATE RNNFAST_BUILDING_SHARED)
target_compile_definitions(rnnfast_api PRIVATE RNNFAST_BUILDING_SHARED)
add_library(rnnfast_shared SHARED $<TARGET_OBJECTS:rnnfast_c> $<TARGET_OBJECTS:rnnfast_api>)
set_target_properties(rnnfast_shared PROPERTIES OUTPUT_NAME rnnfast EXPORT_NAME rnnfast PREFIX lib)
target_link_libraries(rnnfast_shared PRIVATE rnnfast_engine)
target_compile_features(rnnfast_shared INTERFACE cxx_std_20)
if(CMAKE_SYSTEM_NAME STREQUAL Linux)
  # Binding a symbol at its first call could take a lock in a real-time thread.
  target_link_options(rnnfast_shared PRIVATE LINKER:-z,now
                      LINKER:--version-script=${CMAKE_CURRENT_LIST_DIR}/exports.map)
endif()

# In a wheel, the package's folder is the prefix.
if(SKBUILD)
  set(include_folder rnnfast/include)
  set(library_folder rnnfast/lib)
else()
  include(GNUInstallDirs)
  set(include_folder ${CMAKE_INSTALL_INCLUDEDIR})
  set(library_folder ${CMAKE_INSTALL_LIBDIR})
endif()
install(DIRECTORY csrc/include/ DESTINATION ${include_folder})
install(TARGETS rnnfast_shared EXPORT rnnfast LIBRARY DESTINATION ${library_folder}
        ARCHIVE DESTINATION ${library_folder} RUNTIME DESTINATION ${library_folder}
        INCLUDES DESTINATION ${include_folder})
install(EXPORT rnnfast NAMESPACE rnnfast:: FILE rnnfastConfig.cmake
        DESTINATION ${library_folder}/cmake/rnnfast)
