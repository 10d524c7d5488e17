// `faulty_job FAULT TIMEOUT` trains for a few steps, while its last rank has that fault. Like a
// careless user's program, it prints an exception and returns from main.
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <iostream>
#include <stdexcept>
#include <string>
#include <thread>
#include <tuple>

#include <retape/dist/mpi/api.hpp>
#include <retape/mpi.hpp>

namespace rt = retape;

namespace {

std::string fault;

void stall() { std::this_thread::sleep_for(std::chrono::minutes(5)); }

struct Model {
  rt::Parameter<double> first{rt::ones<double>({fault == "shape" ? 3 : 2})};
  rt::Parameter<double> second{rt::ones<double>({1})};

  void visit(auto& member) {
    member("first", first);
    member(fault == "name" ? "other" : "second", second);
  }
};

/// The identity, with the faults that strike while buckets are in flight.
struct Trap {
  static constexpr std::string_view name = "trap";
  bool armed;

  rt::Output<double> shape(rt::InputShapes in) const { return {in[0]}; }
  void forward(const rt::Forward<double>& pass) const { pass.set_output(0, pass.input(0)); }

  void backward(const rt::Backward<double>& pass) const {
    if (armed && fault == "throw-in-backward") throw std::runtime_error("the kernel broke");
    if (armed && fault == "exit-in-backward") std::exit(EXIT_SUCCESS);
    if (armed && fault == "kill") std::raise(SIGKILL);
    if (armed && fault == "stall-in-backward") stall();
    pass.add_input_grad(0, pass.output_grad(0));
  }
};

void train(const rt::dist::World& world) {
  Model model;
  rt::dist::DataParallel parallel(world, rt::nn::parameters(model),
                                  {.static_graph = true, .bucket_bytes = 1});
  for (int step = 0; step < 4; ++step) {
    const bool armed = step == 2;
    if (armed && fault.starts_with("throw-in-forward")) throw std::runtime_error("a bad sample");
    if (armed && fault == "stall") stall();
    if (armed && fault == "stop") std::raise(SIGSTOP);
    if (armed && fault == "return") return;
    rt::Tensor<double> y = rt::apply_op(Trap{armed}, model.first);
    if (!armed || fault != "graph") y = y * model.second;
    parallel.backward(rt::sum(y));
    rt::nn::zero_grad(rt::nn::parameters(model));
  }
}

}  // namespace

int main(int argc, char** argv) try {
  rt::require(argc == 3, "usage", "faulty_job FAULT TIMEOUT");
  fault = argv[1];
  if (fault == "stall-at-start") stall();
  const bool own_mpi = fault == "none-with-own-mpi";
  if (own_mpi) MPI_Init(&argc, &argv);
  if (fault == "none-with-own-threads") rt::set_num_threads(rt::get_num_threads());
  const bool others_throw = fault == "stall-while-others-throw";
  const auto world = rt::dist::mpi_world({.timeout = rt::dist::Seconds(std::stod(argv[2]))});
  rt::dist::mpi_world();  // must leave the time-out alone
  const bool together = fault == "throw-in-forward-together";
  if (world.rank() != world.size() - 1) fault.clear();
  if (others_throw) fault.empty() ? throw std::runtime_error("no disk") : stall();

  together ? rt::dist::fail_together(world, [&] { train(world); }) : train(world);
  if (fault == "none-but-slow-to-exit") std::this_thread::sleep_for(std::chrono::seconds(4));
  std::cout << "rank " + std::to_string(world.rank()) +
                   " trained, threads: " + std::to_string(rt::get_num_threads()) + '\n';
  if (own_mpi) MPI_Finalize();
  return EXIT_SUCCESS;
} catch (const std::exception& error) {
  std::cerr << error.what() + std::string("\n");
  return EXIT_FAILURE;
}
