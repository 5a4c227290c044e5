set(SINTER_DOWNLOAD_DIR "${PROJECT_BINARY_DIR}/deps" CACHE PATH "Where libraries are fetched to")

# Fetches `package` from PyPI, and sets `result` to a folder that holds what lies in the wheel's folder
# `root`, as far as the patterns that follow name it. The C++ files in these wheels need no Python, so
# the tags name one file whichever Python runs pip. pip knows the user's index, proxy and certificates.
function(sinter_fetch_wheel result package version sha256 option root)
  set(folder "${SINTER_DOWNLOAD_DIR}/${package}-${version}")
  set(${result} "${folder}" PARENT_SCOPE)

  file(LOCK "${SINTER_DOWNLOAD_DIR}/${package}.lock" GUARD FUNCTION)
  if(EXISTS "${folder}")
    return()
  endif()
  set(advice "Or unpack its wheel for Linux yourself, and set ${option} to its folder `.${root}`.")
  find_program(SINTER_PYTHON python3)
  if(NOT SINTER_PYTHON)
    message(FATAL_ERROR "Sinter fetches ${package} with pip: install python3 and pip. ${advice}")
  endif()

  message(STATUS "Sinter: fetching ${package} ${version} into ${folder}")
  set(staging "${folder}.partial")
  file(REMOVE_RECURSE "${staging}")
  execute_process(
    COMMAND "${SINTER_PYTHON}" -m pip download ${package}==${version} --dest "${staging}"
            --no-deps --only-binary :all: --platform manylinux_2_28_x86_64
            --implementation cp --python-version 3.11 --abi cp311 --disable-pip-version-check
    RESULT_VARIABLE status OUTPUT_VARIABLE log ERROR_VARIABLE log)
  file(GLOB wheel "${staging}/*.whl")
  if(NOT status EQUAL 0 OR NOT wheel)
    message(FATAL_ERROR "pip could not fetch ${package} ${version}:\n${log}\nTry again. ${advice}")
  endif()
  file(SHA256 "${wheel}" found)
  if(NOT found STREQUAL sha256)
    message(FATAL_ERROR "${wheel} has the SHA-256 ${found}, not ${sha256}")
  endif()
  file(ARCHIVE_EXTRACT INPUT "${wheel}" DESTINATION "${staging}/files" PATTERNS ${ARGN})
  file(RENAME "${staging}/files${root}" "${folder}")
  file(REMOVE_RECURSE "${staging}")
endfunction()
