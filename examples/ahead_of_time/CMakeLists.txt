cmake_minimum_required(VERSION 3.22)
project(ahead_of_time LANGUAGES C CXX)

find_package(tegula REQUIRED)
tegula_add_kernels(kernels SOURCES kernels.cpp ARCHS sm_80 sm_90a)
add_executable(from_c main.c)
target_link_libraries(from_c PRIVATE kernels)

# No C++ runtime is needed.
set_target_properties(from_c PROPERTIES LINKER_LANGUAGE C)
target_link_options(from_c PRIVATE -Wl,--as-needed)
