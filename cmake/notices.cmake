# Copies the notices of the code that a wheel bundles into rnnfast/notices, from that code's packages.
set(RNNFAST_NOTICES "" CACHE STRING "More notices, such as those of a static C++ library")

foreach(package pybind11 nlohmann_json)
  file(GLOB notice ${pybind11_DIR}/../../../../${package}-*.dist-info/licenses/LICENSE)
  if(notice)
    install(FILES ${notice} DESTINATION rnnfast/notices/${package})
  else()
    message(WARNING "${package} did not come from pip, so the wheel will lack its notice.")
  endif()
endforeach()

# nlohmann/json's package has the licence's text, but only its headers name the authors.
file(GLOB_RECURSE headers ${RNNFAST_JSON_INCLUDE}/nlohmann/*.hpp)
foreach(header ${headers})
  file(STRINGS ${header} lines REGEX SPDX- ENCODING UTF-8)
  list(APPEND authors ${lines})
endforeach()
list(REMOVE_DUPLICATES authors)
list(JOIN authors "\n" authors)
file(WRITE ${PROJECT_BINARY_DIR}/COPYRIGHT "${authors}\n")
install(FILES ${PROJECT_BINARY_DIR}/COPYRIGHT DESTINATION rnnfast/notices/nlohmann_json)

# auditwheel bundles libgomp. Debian and the manylinux images keep its notice in these places.
if(OpenMP_CXX_FOUND AND NOT RNNFAST_NOTICES)
  file(GLOB RNNFAST_NOTICES /usr/share/doc/libgomp1/copyright /usr/share/licenses/libgcc/COPYING*)
endif()
foreach(notice ${RNNFAST_NOTICES})
  cmake_path(GET notice PARENT_PATH folder)
  cmake_path(GET folder FILENAME library)
  install(FILES ${notice} DESTINATION rnnfast/notices/${library})
endforeach()
