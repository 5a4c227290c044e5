#pragma once

#include <sinter/aot.h>
#include <sinter/graph_file.h>
#include <sinter/server.h>
#include <sinter/tune.h>

#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

/// The `sinter` program. It calls the shared library as any other program does.
namespace sinter::cli {

/// The command line is wrong, whatever the files hold.
struct UsageError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// As they were given; each command takes some of them.
struct Options {
  std::string model;
  std::vector<std::string> inputs;
  std::vector<std::string> dims;
  std::vector<std::string> values;
  bool allows_kernels = false;
  std::string output;
  std::string stats;

  bool prints_json = false;
  double seconds = 1;
  TuneOptions tuning;

  GraphStage stage = GraphStage::traced;
  bool profiles = false;
  std::string trace;
  std::size_t rows = 30;

  std::string name = "model";
  std::vector<std::string> entries;
  LibraryOptions library;

  ServerOptions server;
};

void run_model(const Options& options);
void bench_model(const Options& options);
void profile_model(const Options& options);
void tune_model(const Options& options);
void describe_model(const Options& options);
void view_model(const Options& options);
void explain_model(const Options& options);
void export_model(const Options& options);
void compile_model(const Options& options);

void serve(const Options& options);
void show_devices(const Options& options);
void show_cache(const Options& options);
void empty_cache(const Options& options);
void write_cache_pack(const Options& options);

}  // namespace sinter::cli
