if(NOT TARGET sinter_remote)
  return()
endif()

# `command` is a line of shell, in which $SERVED is the device.
function(add_served_test name command)
  add_test(NAME served_${name} COMMAND ${CMAKE_CURRENT_LIST_DIR}/served.sh $<TARGET_FILE:sinter_cli>
                                       bash -c "${command}")
  set_tests_properties(served_${name} PROPERTIES ENVIRONMENT SINTER_CACHE_DIR=${PROJECT_BINARY_DIR}/cache)
endfunction()
add_served_test(random_programs "'$<TARGET_FILE:random_programs>' $SERVED 0 60 fused,lazy")
