add_test(NAME docs COMMAND python3 ${CMAKE_CURRENT_LIST_DIR}/check.py ${CMAKE_CXX_COMPILER}
                           -isystem ${sinter_halide_dir}/include)
