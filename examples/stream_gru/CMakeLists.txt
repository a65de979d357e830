cmake_minimum_required(VERSION 3.24)
project(stream_gru LANGUAGES CXX)

add_subdirectory(../.. rnnfast)
find_package(nlohmann_json REQUIRED)

add_executable(stream_gru main.cpp)
target_link_libraries(stream_gru PRIVATE rnnfast::rnnfast nlohmann_json::nlohmann_json)
