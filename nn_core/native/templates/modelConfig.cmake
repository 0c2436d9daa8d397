# Written by `hltml model compile`. After find_package({{ name }}), link {{ name }}::{{ name }} or {{ name }}::static.
if(NOT TARGET {{ name }}::{{ name }})
  add_library({{ name }}::{{ name }} SHARED IMPORTED)
  set_target_properties({{ name }}::{{ name }} PROPERTIES
    IMPORTED_LOCATION "${CMAKE_CURRENT_LIST_DIR}/lib{{ name }}.so"
    IMPORTED_SONAME "lib{{ name }}.so"
    INTERFACE_INCLUDE_DIRECTORIES "${CMAKE_CURRENT_LIST_DIR}")
endif()
if(NOT TARGET {{ name }}::static)
  add_library({{ name }}::static STATIC IMPORTED)
  set_target_properties({{ name }}::static PROPERTIES
    IMPORTED_LOCATION "${CMAKE_CURRENT_LIST_DIR}/lib{{ name }}.a"
    INTERFACE_INCLUDE_DIRECTORIES "${CMAKE_CURRENT_LIST_DIR}")
endif()
