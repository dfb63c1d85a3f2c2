# find_package(tallymalloc) gives the targets tallymalloc::tallymalloc and tallymalloc::static.
include(CMakeFindDependencyMacro)
find_dependency(Threads)
include("${CMAKE_CURRENT_LIST_DIR}/tallymalloc-targets.cmake")
