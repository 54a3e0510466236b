include(CMakeFindDependencyMacro)
find_dependency(Threads)
include(${CMAKE_CURRENT_LIST_DIR}/tegula-targets.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/TegulaKernels.cmake)
