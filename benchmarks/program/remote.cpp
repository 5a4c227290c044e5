// remote SERVER [LOCAL]: times a remote device beside the same work on a device of this process.
#include <fmt/core.h>
#include <sinter/sinter.h>

#include <algorithm>
#include <chrono>

namespace {

namespace sn = sinter;

/// The seconds of `count` calls that read nothing, and of the wait for them.
double seconds_of(const std::function<void()>& call, int count, sn::Device device) {
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < count; ++i) call();
  sn::synchronize(device);
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

/// A compiled step of Adam, which sends its batch from the host.
std::function<void()> training_step(sn::Device device, std::int64_t width, std::int64_t batch) {
  sn::set_default_device(device);
  using Model = sn::nn::Sequential;
  auto model = std::make_shared<Model>(Model{sn::nn::Linear(64, width), sn::nn::ReLU(),
                                             sn::nn::Linear(width, width), sn::nn::ReLU(),
                                             sn::nn::Linear(width, 10)});
  auto optimizer = std::make_shared<sn::optim::Optimizer>(*model, sn::optim::Adam{});
  const auto loss = [](const Model& traced, const sn::Tensor& x) {
    return sn::mean(sn::square(traced(x) - sn::narrow(x, 1, 0, 10)));
  };
  const auto step =
      sn::compile([=](const sn::Tensor& x) { return optimizer->step(loss, *model, x); },
                  sn::State{*model, *optimizer});
  const sn::Tensor x =
      sn::sin(sn::reshape(sn::arange(batch * 64, sn::Device::cpu()) * 0.37, {batch, 64}));
  sn::eval({x});
  return [=] { step(x.to(device)); };
}

void time_steps(sn::Device remote, sn::Device local, std::int64_t width, std::int64_t batch) {
  const std::array devices{local, remote};
  const std::array steps{training_step(local, width, batch), training_step(remote, width, batch)};
  std::array best{1e9, 1e9};
  constexpr int count = 1000;
  for (int round = 0; round < 3; ++round) {
    for (std::size_t i = 0; i < 2; ++i) {
      seconds_of(steps.at(i), 3, devices.at(i));
      best.at(i) = std::min(best.at(i), seconds_of(steps.at(i), count, devices.at(i)));
    }
  }
  fmt::print("width {}, batch {}: {:.3f} ms a step here, {:.3f} ms there, ratio {:.3f}\n", width,
             batch, best[0] / count * 1e3, best[1] / count * 1e3, best[1] / best[0]);
}

void time_transfers(sn::Device remote) {
  constexpr std::int64_t bytes = 256 << 20;
  const sn::Tensor here = sn::arange(bytes / 8, sn::Device::cpu());
  const sn::Tensor there = here.to(remote);
  sn::eval({there});
  for (const bool is_up : {true, false}) {
    const auto move = [&] { sn::eval({is_up ? here.to(remote) : there.to(sn::Device::cpu())}); };
    seconds_of(move, 1, remote);
    fmt::print("{}: {:.2f} GB/s\n", is_up ? "up" : "down",
               4e-9 * bytes / seconds_of(move, 4, remote));
  }
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 2) throw sn::Error("usage: remote remote:HOST:PORT [LOCAL_DEVICE]");
  const sn::Device remote(argv[1]);
  const sn::Device local(argc > 2 ? argv[2] : "cpu");
  const bool is_small = local == sn::Device::cpu();
  time_steps(remote, local, is_small ? 400 : 2048, is_small ? 128 : 1024);
  time_steps(remote, local, is_small ? 800 : 3072, is_small ? 128 : 1024);
  time_transfers(remote);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
