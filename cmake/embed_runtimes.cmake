# A script. Writes the source OUTPUT, which holds each of OBJECTS under the stem of its name.
set(arrays "")
set(rows "")
foreach(object IN LISTS OBJECTS)
  cmake_path(GET object STEM name)
  file(READ ${object} digits HEX)
  string(REGEX REPLACE "(..)" "'\\\\x\\1'," bytes "${digits}")
  string(APPEND arrays "constexpr char ${name}[]{${bytes}};\n")
  string(APPEND rows "  if (name == \"${name}\") return {${name}, sizeof ${name}};\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"targets/aot/runtime_object.h\"
namespace {
${arrays}}
std::string_view sinter::targets::aot::compiled_runtime(std::string_view name) {
${rows}  return {};
}
")
