cmake_minimum_required(VERSION 3.16)
project(cg C)

find_package(warpline REQUIRED)

add_executable(cg cg.c)
target_link_libraries(cg warpline::warpline m)

add_executable(cg-static cg.c)
target_link_libraries(cg-static warpline::static m)
