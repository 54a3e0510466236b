# Tests on a machine that nobody has: several GPUs, old chips, old drivers and other versions of NVRTC. They are a program
# of their own, because it links mocks that bear the real libraries' names, which Tegula then finds already loaded.
function(add_mock target name version folder)
  add_library(${target} SHARED ${ARGN})
  target_compile_features(${target} PRIVATE cxx_std_20)
  target_compile_options(${target} PRIVATE -O0)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} SOVERSION ${version}
                        LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${folder})
endfunction()

add_mock(mock_driver cuda 1 driver ${CMAKE_CURRENT_SOURCE_DIR}/libraries/driver_devices.cpp
         ${CMAKE_CURRENT_SOURCE_DIR}/libraries/driver_kernels.cpp ${CMAKE_CURRENT_SOURCE_DIR}/libraries/driver_streams.cpp)
tegula_compile_by_folder(mock_driver)
add_mock(mock_nvml nvidia-ml 1 driver libraries/nvml.cpp)
target_link_libraries(mock_nvml PUBLIC mock_driver)

# No real NVRTC has the minor version 99, so a mock's output can never be taken for a real one's in a cache.
add_library(mock_setup INTERFACE)
target_sources(mock_setup INTERFACE ${CMAKE_CURRENT_SOURCE_DIR}/setup.cpp)
target_compile_definitions(mock_setup INTERFACE MOCK_FOLDER="${CMAKE_CURRENT_BINARY_DIR}")
foreach(version 12.3 12.99 13.99)
  string(REPLACE "." ";" parts ${version})
  list(GET parts 0 major)
  list(GET parts 1 minor)
  add_mock(mock_nvrtc_${version} nvrtc ${major} nvrtc-${version} libraries/nvrtc.cpp)
  target_compile_definitions(mock_nvrtc_${version} PRIVATE MOCK_MAJOR=${major} MOCK_MINOR=${minor})
  add_dependencies(mock_setup mock_nvrtc_${version})
endforeach()

tegula_add_kernels(mock_kernels SOURCES ahead_kernels.cpp LIBRARIES mock_setup)
# Its source is generated, so it is not for the linter.
set_target_properties(mock_kernels PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

find_package(GTest REQUIRED)
include(GoogleTest)
file(GLOB mock_tests CONFIGURE_DEPENDS *_test.cpp)
add_executable(tegula_mock_tests ${mock_tests} ${PROJECT_SOURCE_DIR}/tests/testing.cpp)
tegula_compile_by_folder(tegula_mock_tests)
target_include_directories(tegula_mock_tests PRIVATE .. ${PROJECT_SOURCE_DIR}/src)
target_compile_options(tegula_mock_tests PRIVATE -O0)
target_link_options(tegula_mock_tests PRIVATE -Wl,--no-as-needed)
target_link_libraries(tegula_mock_tests PRIVATE mock_setup mock_nvml mock_kernels tegula_reference GTest::gtest_main)
gtest_discover_tests(tegula_mock_tests DISCOVERY_MODE PRE_TEST)
