#pragma once

#include <filesystem>
#include <nlohmann/json_fwd.hpp>
#include <string>

/// The text files of a published model. Failures are sinter::Errors that name the file.
namespace examples {

/// The contents, without a byte-order mark.
std::string read_text(const std::filesystem::path& path);
nlohmann::json read_json_object(const std::filesystem::path& path);

}  // namespace examples
