// Hessian-vector products of whole models, against those that fixtures/make_hessians.py wrote.
#include <functional>

#include <retape/higher_order.hpp>

#include "models/fixtures.hpp"

namespace model_tests {
namespace {

void check_hessian_product(const std::string& name, const rt::ParameterList& parameters,
                           const std::function<rt::Tensor<double>()>& logits) {
  const io::Safetensors file(RETAPE_FIXTURES "/hessians/" + name + ".safetensors");
  REQUIRE(file.tensors().size() == 2 * parameters.size());
  std::vector<rt::Tensor<double>> vector;
  for (const rt::AnyParameter& parameter : parameters) {
    vector.push_back(file.read<double>("vector/" + parameter.name()));
  }
  const auto labels = expected_of(name).read<Index>("labels");
  const auto products = rt::hvp(rt::cross_entropy(logits(), labels), parameters, vector);
  double largest = 0;
  for (std::size_t k = 0; k < parameters.size(); ++k) {
    INFO(parameters[k].name());
    const auto expected = file.read<double>("product/" + parameters[k].name());
    CHECK(rt::max(rt::abs(products[k] - expected)).item() < 1e-10);
    largest = std::max(largest, rt::max(rt::abs(expected)).item());
  }
  CHECK(largest > 0.1);
}

TEST_CASE("BERT's and ViT's Hessian-vector products in double are PyTorch's") {
  for (const bool checkpointing : {false, true}) {
    CAPTURE(checkpointing);
    models::BertConfig text = io::read_bert_config(fixture("bert_classifier"));
    text.gradient_checkpointing = checkpointing;
    models::BertForSequenceClassification<double> bert(text);
    REQUIRE(io::load_pretrained(bert, fixture("bert_classifier")).empty());
    check_hessian_product("bert_classifier", nn::parameters(bert),
                          [&] { return bert(batch_of("bert_classifier")); });

    models::VitConfig image = io::read_vit_config(fixture("vit_classifier"));
    image.gradient_checkpointing = checkpointing;
    models::VitForImageClassification<double> vit(image);
    REQUIRE(io::load_pretrained(vit, fixture("vit_classifier")).empty());
    const auto pixels = expected_of("vit_classifier").read<double>("pixel_values");
    check_hessian_product("vit_classifier", nn::parameters(vit), [&] { return vit(pixels); });
  }
}

}  // namespace
}  // namespace model_tests
