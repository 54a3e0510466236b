find_package(GTest REQUIRED)

file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS *.cpp)
list(FILTER test_sources EXCLUDE REGEX "/tests/mock/")
add_executable(tegula_tests ${test_sources})
tegula_compile_by_folder(tegula_tests)
target_include_directories(tegula_tests PRIVATE . ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/ops)
target_link_libraries(tegula_tests PRIVATE tegula_reference tegula_generator GTest::gtest_main Threads::Threads)
# The tests' own code is not where their time goes, but it is where the build's time would go.
target_compile_options(tegula_tests PRIVATE -O0)

# Where there is a toolkit, the tests hold what Tegula knows of CUDA to its headers.
find_path(TEGULA_CUDA_INCLUDE cuda.h HINTS ENV CUDA_HOME ENV CUDA_PATH /usr/local/cuda PATH_SUFFIXES include)
if(TEGULA_CUDA_INCLUDE)
  target_include_directories(tegula_tests SYSTEM PRIVATE ${TEGULA_CUDA_INCLUDE})
endif()

set(test_environment TEGULA_CACHE_DIR=${PROJECT_BINARY_DIR}/kernel-cache)
include(GoogleTest)
gtest_discover_tests(tegula_tests DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES PROPERTIES ENVIRONMENT ${test_environment})

foreach(example ${examples})
  add_test(NAME ${example} COMMAND ${example})
  set_tests_properties(${example} PROPERTIES ENVIRONMENT ${test_environment})
endforeach()
