// Fits a line to a table on all ranks, and saves it. It calls a library of each component.
#include <fstream>
#include <string_view>

#include <retape/data/image.hpp>
#include <retape/data/table.hpp>
#include <retape/io/safetensors.hpp>
#include <retape/mpi.hpp>

namespace rt = retape;

int main(int argc, char** argv) {
  if (argc > 1) rt::data::read_image(argv[1]);
  std::ofstream("line.csv") << "x,y\n1,3\n2,6\n";
  const rt::data::Table table = rt::data::read_table("line.csv", {"x", "y"});
  try {  // this program does not link retape::parquet, and must say so
    rt::data::read_table("line.parquet", {"x"});
  } catch (const rt::Error& error) {
    if (std::string_view(error.what()).find("retape::parquet") == std::string_view::npos) throw;
  }

  const rt::Parameter<float> slope = rt::zeros<float>({});
  rt::dist::DataParallel parallel(rt::dist::mpi_world(), {slope});
  rt::optim::SGD optimizer({slope}, {.lr = 0.1});
  for (int step = 0; step < 40; ++step) {
    const auto cell = [&](int column) { return std::stod(table.columns[column][step % 2]); };
    parallel.backward(rt::square(slope * cell(0) - cell(1)));
    optimizer.step();
    optimizer.zero_grad();
  }

  rt::io::save_safetensors("line.safetensors", {{"slope", slope}});
  const float saved = rt::io::Safetensors("line.safetensors").read<float>("slope").item();
  return std::abs(saved - 3) < 1e-3 ? 0 : 1;
}
