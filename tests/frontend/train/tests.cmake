set_property(SOURCE ${CMAKE_CURRENT_LIST_DIR}/trainer_test.cpp PROPERTY COMPILE_DEFINITIONS
  SINTER_CHECKPOINT_VERSION_1="${CMAKE_CURRENT_LIST_DIR}/checkpoint_version_1.safetensors")
sinter_test_asks_if_sanitized(long_training_test.cpp)

set_property(SOURCE ${CMAKE_CURRENT_LIST_DIR}/metrics_test.cpp PROPERTY COMPILE_DEFINITIONS
  SINTER_METRIC_VALUES="${CMAKE_CURRENT_LIST_DIR}/metric_values.safetensors")

set(SINTER_WATCHING_PYTHON ${PROJECT_SOURCE_DIR}/.deps/watching/bin/python CACHE FILEPATH
    "A Python that has TensorBoard and pyte; `./dev test` installs this one")
set_property(SOURCE ${CMAKE_CURRENT_LIST_DIR}/watching_test.cpp PROPERTY COMPILE_DEFINITIONS
  SINTER_WATCHING_PYTHON="${SINTER_WATCHING_PYTHON}"
  SINTER_WATCH_RUN="${CMAKE_CURRENT_LIST_DIR}/watch_run.py")
