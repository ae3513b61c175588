cmake_minimum_required(VERSION 3.25)
project(custom_rule LANGUAGES CXX)

find_package(onnxcut REQUIRED)

add_executable(custom_rule main.cpp)
target_link_libraries(custom_rule PRIVATE onnxcut::onnxcut)
