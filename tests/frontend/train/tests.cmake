set_property(SOURCE ${CMAKE_CURRENT_LIST_DIR}/trainer_test.cpp PROPERTY COMPILE_DEFINITIONS
  SINTER_CHECKPOINT_VERSION_1="${CMAKE_CURRENT_LIST_DIR}/checkpoint_version_1.safetensors")
sinter_test_asks_if_sanitized(long_training_test.cpp)
