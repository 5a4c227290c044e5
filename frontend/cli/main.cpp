#include <sinter/error.h>

#include <CLI/CLI.hpp>
#include <cstdio>
#include <cstdlib>

#include "frontend/cli/commands.h"
#include "frontend/cli/terminal.h"
#include "graph/support/settings.h"

namespace sinter::cli {
namespace {

constexpr int failure_status = 1;
constexpr int usage_status = 2;
constexpr const char* about_made_up_inputs =
    "An input that is not given gets random values: normal floats, or 0 and 1. A dimension\n"
    "that nothing gives takes its least value above 0.";

/// Checks a value by reading it as the library does.
CLI::Validator read_by(const std::function<void(const std::string&)>& read) {
  const auto check = [read](const std::string& value) -> std::string {
    try {
      read(value);
      return "";
    } catch (const Error& error) {
      return error.what();
    }
  };
  return {check, ""};
}

class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", "sinter " SINTER_VERSION);
    app_.require_subcommand(1);
    app_.footer(
        "MODEL is an .onnx file, or a graph file from sinter::save_graph or `sinter export`.\n"
        "`sinter COMMAND --help` lists a command's options.\n"
        "Exit status: 0, 1 for an error, 2 for wrong usage.");
    add_run();
    add_bench();
    add_profile();
    add_tune();
    add_info();
    add_view();
    add_explain();
    add_export();
    add_compile();
    add_serve();
    add_command(app_, "devices", "List the devices, and why any cannot be used", show_devices);
    add_cache();
  }

  int run(int argc, char** argv) {
    try {
      app_.parse(argc, argv);
    } catch (const CLI::Success& request) {
      return app_.exit(request);
    } catch (const CLI::ParseError& error) {
      if (!app_.get_subcommands().empty()) throw UsageError(error.what());
      if (argc > 1) throw UsageError(std::string("there is no command or option ") + argv[1]);
      std::fputs(app_.help().c_str(), stderr);
      return usage_status;
    }
    // Read now, so that a bad one is not blamed on whatever first needs it.
    settings();
    action_(options_);
    return 0;
  }

  /// Such as "sinter cache pack".
  std::string chosen_command() const {
    std::string words = app_.get_name();
    for (const CLI::App* level = &app_; !level->get_subcommands().empty();) {
      level = level->get_subcommands()[0];
      words += " " + level->get_name();
    }
    return words;
  }

 private:
  using Action = void (*)(const Options&);

  CLI::App& add_command(CLI::App& parent, const char* name, const char* summary, Action action) {
    CLI::App* command = parent.add_subcommand(name, summary);
    command->footer("");
    command->callback([this, action] { action_ = action; });
    return *command;
  }

  static CLI::Option* add_list(CLI::App& command, const char* name,
                               std::vector<std::string>& values, const char* form,
                               const char* help) {
    return command.add_option(name, values, help)->type_name(form)->allow_extra_args(false);
  }

  CLI::Option* add_model(CLI::App& command) {
    CLI::Option* model =
        command.add_option("MODEL", options_.model, "A graph file or an .onnx file")->type_name("");
    add_list(command, "--dim", options_.dims, "NAME=N",
             "Fix a symbolic dimension, or bound it with NAME=LOW..HIGH");
    add_list(command, "--value", options_.values, "NAME=FILE",
             "Build an input into the graph, from a .npy file");
    command.add_flag("--allow-kernels", options_.allows_kernels,
                     "Trust the code of users' kernels in a graph file");
    return model;
  }

  CLI::Option* add_output(CLI::App& command, const char* form, const char* help) {
    return command.add_option("-o,--output", options_.output, help)->type_name(form);
  }

  /// The library reads its settings from the environment, when it first needs one.
  static void add_device_and_threads(CLI::App& command) {
    const auto setter = [](const char* variable) {
      return [variable](const std::string& value) { setenv(variable, value.c_str(), 1); };
    };
    command
        .add_option_function<std::string>(
            "--device", setter("SINTER_DEVICE"),
            "cpu, cuda[:N], vulkan[:N], remote:HOST:PORT, reference, or auto for the best")
        ->type_name("DEVICE")
        ->check(read_by([](const std::string& name) {
          if (name != "auto") std::ignore = Device(name);
        }));
    command
        .add_option_function<std::string>("--threads", setter("SINTER_THREADS"),
                                          "Threads for the CPU; all processors if not given")
        ->type_name("N")
        ->check(CLI::Range(1, max_threads).description(""));
  }

  void add_seconds(CLI::App& command) {
    command.add_option("--seconds", options_.seconds, "How long to go on calling; 1 if not given")
        ->type_name("S")
        ->check(CLI::NonNegativeNumber.description(""));
  }

  void add_rows(CLI::App& command) {
    command.add_option("--rows", options_.rows, "The most rows in each table; 30 if not given")
        ->type_name("N")
        ->check(CLI::PositiveNumber.description(""));
  }

  CLI::Option* add_inputs(CLI::App& command) {
    return add_list(command, "-i,--input", options_.inputs, "NAME=FILE",
                    "A .npy file for an input; or just FILE.npz, for all that it names");
  }

  void add_run() {
    CLI::App& command = add_command(app_, "run", "Run a model once", run_model);
    add_model(command)->required();
    add_inputs(command);
    add_output(command, "FILE",
               "An .npz file for the outputs, or .npy for one; else they are printed");
    command.add_option("--stats", options_.stats, "Write counts of kernels and bytes as JSON")
        ->type_name("FILE");
    add_device_and_threads(command);
    command.footer("Example: sinter run model.json --input x=x.npy -o out.npz");
  }

  void add_bench() {
    CLI::App& command = add_command(app_, "bench", "Time steady calls of a model", bench_model);
    add_model(command)->required();
    add_inputs(command);
    command.add_flag("--json", options_.prints_json, "Print one JSON object");
    add_seconds(command);
    add_device_and_threads(command);
    command.footer(about_made_up_inputs);
  }

  void add_profile() {
    CLI::App& command = add_command(app_, "profile", "Time each kernel of a model", profile_model);
    add_model(command)->required();
    add_inputs(command);
    command.add_option("--trace", options_.trace, "Also write a trace for Perfetto or Tracy")
        ->type_name("FILE");
    add_rows(command);
    add_seconds(command);
    add_device_and_threads(command);
    command.footer(about_made_up_inputs);
  }

  void add_tune() {
    CLI::App& command =
        add_command(app_, "tune", "Find faster schedules for a model, and keep them", tune_model);
    add_model(command)->required();
    add_inputs(command);
    command.add_option("--seconds", options_.tuning.seconds, "The budget; 60 if not given")
        ->type_name("S")
        ->check(CLI::NonNegativeNumber.description(""));
    add_rows(command);
    add_device_and_threads(command);
    command.footer(
        std::string(about_made_up_inputs) +
        "\nWinners go to the cache folder, or to the file that SINTER_TUNING_FILE names.");
  }

  void add_info() {
    add_model(
        add_command(app_, "info", "List a model's inputs, outputs and dimensions", describe_model))
        ->required();
  }

  void add_view() {
    CLI::App& command =
        add_command(app_, "view", "Draw a model and its kernels as a web page", view_model);
    add_model(command)->required();
    add_output(command, "FILE", "The HTML page, which needs no other file")->required();
    CLI::Option* profile = command.add_flag("--profile", options_.profiles,
                                            "Run the model, and show each kernel's time");
    add_inputs(command)->needs(profile);
    add_device_and_threads(command);
    command.footer(about_made_up_inputs);
  }

  void add_explain() {
    CLI::App& command = add_command(
        app_, "explain", "List a model's kernels, and why they are not merged", explain_model);
    add_model(command)->required();
    add_device_and_threads(command);
  }

  void add_export() {
    CLI::App& command = add_command(
        app_, "export", "Write a model as graph JSON, as ONNX, or for Graphviz", export_model);
    add_model(command)->required();
    add_output(command, "FILE",
               "The graph file, whose weights go to FILE.safetensors; or an .onnx or .dot file")
        ->required();
    const auto set_stage = [this](const std::string& stage) {
      options_.stage = stage == "fused"       ? GraphStage::fused
                       : stage == "optimized" ? GraphStage::optimized
                                              : GraphStage::traced;
    };
    command
        .add_option_function<std::string>(
            "--stage", set_stage, "traced (the default), optimized, or fused, which shows kernels")
        ->type_name("STAGE")
        ->check(CLI::IsMember({"traced", "optimized", "fused"}).description(""));
    add_device_and_threads(command);
  }

  void add_serve() {
    CLI::App& command =
        add_command(app_, "serve", "Compute for other programs, as their remote device", serve);
    ServerOptions& server = options_.server;
    command
        .add_option("--listen", server.listen,
                    "127.0.0.1:7468 if not given; port 0 takes a free one")
        ->type_name("HOST:PORT");
    command
        .add_option("--certificate", server.certificate,
                    "For TLS, which any but a loopback address needs")
        ->type_name("PEM");
    command.add_option("--key", server.key, "The certificate's private key")->type_name("PEM");
    add_device_and_threads(command);
  }

  void add_compile() {
    CLI::App& command =
        add_command(app_, "compile", "Compile a model into a C library", compile_model);
    LibraryOptions& library = options_.library;
    add_model(command);
    add_output(command, "DIR", "Where NAME.h and libNAME.a go")->required();
    command.add_option("--name", options_.name, "The prefix of every symbol; model if not given")
        ->type_name("NAME");
    add_list(command, "--entry", options_.entries, "FUNCTION=MODEL",
             "Another function, which shares weights and state");
    const auto add_word = [&](const char* name, const char* form, const char* help,
                              const std::function<void(const std::string&)>& read) {
      command.add_option(name)->description(help)->type_name(form)->check(read_by(read));
    };
    add_word("--cpu", "ARCH",
             "x86-64 (the default, which picks among the next three at run time), baseline, avx2, "
             "avx512, aarch64 or wasm32",
             [&](const std::string& name) { library.cpu = parse_cpu(name); });
    add_word("--os", "SYSTEM", "linux (the default), windows or macos",
             [&](const std::string& name) { library.os = parse_os(name); });
    add_word("--weights", "WHERE", "embed (the default), or file for NAME.weights",
             [&](const std::string& mode) {
               if (mode != "embed" && mode != "file") throw Error("expected embed or file");
               library.weights = mode == "file" ? WeightsMode::file : WeightsMode::embed;
             });
    add_word("--device", "DEVICE", "cpu (the default), cuda or vulkan; it need not be present",
             [&](const std::string& name) { library.device = Device(name); });
    command
        .add_option("--threads", library.threads,
                    "The most that one call can use; as many as here if not given")
        ->type_name("N")
        ->check(CLI::Range(1, max_threads).description(""));
    command.add_flag("--bf16-products", library.bf16_products,
                     "Round the f32 operands of products to bf16, for x86-64 that multiplies it");
    command.footer(
        "MODEL becomes NAME_run. Every symbolic dimension needs an upper bound.\n"
        "Example: sinter compile model.json -o out --name digits --dim batch=1..64");
  }

  void add_cache() {
    CLI::App& cache = *app_.add_subcommand("cache", "Show, clear or pack the cache of kernels");
    cache.require_subcommand(1)->footer("SINTER_CACHE_DIR names the cache's folder.");
    add_command(cache, "info", "Show where the cache is, and its size", show_cache);
    add_command(cache, "clear", "Remove its entries", empty_cache);
    CLI::App& pack =
        add_command(cache, "pack", "Write its entries to one file, to ship", write_cache_pack);
    add_output(pack, "FILE", "The pack")->required();
    pack.footer(
        "Run a program with an empty SINTER_CACHE_DIR, and pack that. With "
        "SINTER_CACHE_PACK=FILE,\n"
        "or after sinter::use_cache_pack, the program then compiles nothing and needs no Halide.");
  }

  CLI::App app_{"Runs, times, draws, exports and compiles Sinter's models.", "sinter"};
  Options options_;
  Action action_ = nullptr;
};

}  // namespace
}  // namespace sinter::cli

int main(int argc, char** argv) {
  using namespace sinter::cli;
  CommandLine command_line;
  try {
    const int status = command_line.run(argc, argv);
    if (std::fflush(stdout) != 0) throw sinter::Error("cannot write to standard output");
    return status;
  } catch (const UsageError& error) {
    std::fprintf(stderr, "sinter: %s\nSee `%s --help`.\n", for_terminal(error.what()).c_str(),
                 command_line.chosen_command().c_str());
    return usage_status;
  } catch (const std::bad_alloc&) {
    std::fputs("sinter: out of memory\n", stderr);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "sinter: %s\n", for_terminal(error.what()).c_str());
  }
  return failure_status;
}
