cmake_minimum_required(VERSION 3.13)
project(consumer C)

find_package(PkgConfig REQUIRED)
pkg_check_modules(UPMU REQUIRED IMPORTED_TARGET upmu)

add_executable(server server.c)
target_link_libraries(server PkgConfig::UPMU)

add_executable(self_count self_count.c)
target_include_directories(self_count PRIVATE ${UPMU_INCLUDE_DIRS})
target_link_libraries(self_count ${UPMU_LIBDIR}/libupmu.a ${UPMU_STATIC_LDFLAGS_OTHER})
