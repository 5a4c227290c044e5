if(SINTER_BUILD_EXAMPLES)
  set_property(SOURCE ${CMAKE_CURRENT_LIST_DIR}/training_test.cpp
    ${CMAKE_CURRENT_LIST_DIR}/llama_test.cpp ${CMAKE_CURRENT_LIST_DIR}/speech_test.cpp PROPERTY COMPILE_DEFINITIONS
    SINTER_EXAMPLES_DIR="${PROJECT_BINARY_DIR}/examples")
  sinter_test_needs(training_test.cpp fashion_mnist finetune tiny_gpt)
  sinter_test_needs(llama_test.cpp llama)
  sinter_test_needs(speech_test.cpp speech)
  set_property(SOURCE ${CMAKE_CURRENT_LIST_DIR}/table_test.cpp PROPERTY COMPILE_DEFINITIONS
    SINTER_EXAMPLES_DIR="${PROJECT_BINARY_DIR}/examples"
    SINTER_TABLE_PREDICT="${PROJECT_SOURCE_DIR}/examples/table/predict.c")
  sinter_test_needs(table_test.cpp table)
endif()
