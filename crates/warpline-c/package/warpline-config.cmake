# Defines the targets warpline::warpline, which is the shared library, and warpline::static.

if(NOT TARGET warpline::warpline)
    get_filename_component(_warpline_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)

    add_library(warpline::warpline SHARED IMPORTED)
    set_target_properties(warpline::warpline PROPERTIES
        IMPORTED_LOCATION "${_warpline_prefix}/lib/libwarpline.so"
        IMPORTED_SONAME libwarpline.so
        INTERFACE_INCLUDE_DIRECTORIES "${_warpline_prefix}/include")

    add_library(warpline::static STATIC IMPORTED)
    set_target_properties(warpline::static PROPERTIES
        IMPORTED_LOCATION "${_warpline_prefix}/lib/libwarpline.a"
        INTERFACE_INCLUDE_DIRECTORIES "${_warpline_prefix}/include"
        INTERFACE_LINK_LIBRARIES "pthread;${CMAKE_DL_LIBS};m")

    unset(_warpline_prefix)
endif()
