#pragma once

#include <sinter/export.h>

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string_view>

namespace sinter::train {

/// Writes a new event file for TensorBoard. Each call reaches the file before it returns.
class SINTER_API EventWriter {
 public:
  /// Makes `folder` if need be.
  explicit EventWriter(const std::filesystem::path& folder);
  EventWriter(EventWriter&& other) noexcept;
  EventWriter& operator=(EventWriter&& other) noexcept;
  ~EventWriter();

  void add_scalar(std::string_view tag, double value, std::int64_t step);
  /// For a run that resumes: readers forget what the folder has from `step` on.
  void purge_from(std::int64_t step);

 private:
  struct File;
  File& file() const;

  std::unique_ptr<File> file_;
};

}  // namespace sinter::train
