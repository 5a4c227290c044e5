add_executable(math_accuracy ${CMAKE_CURRENT_LIST_DIR}/math_accuracy.cpp)
target_include_directories(math_accuracy PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(math_accuracy PRIVATE sinter sinter_warnings fmt::fmt TBB::tbb)
foreach(device cpu cuda vulkan)
  add_test(NAME math_accuracy_${device} COMMAND math_accuracy ${device} 8191)
  set_tests_properties(math_accuracy_${device} PROPERTIES
    ENVIRONMENT SINTER_CACHE_DIR=${PROJECT_BINARY_DIR}/cache SKIP_RETURN_CODE 77)
endforeach()

add_test(NAME with_bf16_products COMMAND sinter_tests --gtest_filter=Bf16Products.*)
set_tests_properties(with_bf16_products PROPERTIES ENVIRONMENT SINTER_BF16_PRODUCTS=1)
