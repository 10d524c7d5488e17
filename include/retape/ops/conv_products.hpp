// A convolution as matrix products, for what no library takes. The patches under the kernel are
// copied out a piece at a time, which bounds the scratch.
#pragma once

#include <algorithm>

#include "retape/core/conv_geometry.hpp"
#include "retape/tensor/tensor.hpp"

namespace retape::detail {

template <Floating T, DeviceTag Device>
class ConvProducts {
  using C = Wide<T>;

 public:
  explicit ConvProducts(const ConvGeometry& geometry) : g_(geometry) {}

  void output(const T* input, const T* weight, T* result) const {
    const Array images = padded(input);
    const Array filters = packed(weight, weight_layout());
    for_each_piece([&](const Piece& piece) {
      const Array patches = patches_of(images, piece);
      const Layout outputs = outputs_of(piece);
      const Array product = Array::allocate(array_type<C, Device>, outputs.shape);
      Backend<Device>::matmul(matrices(patches, false), matrices(filters, true), no_bias, false,
                              product.data<C>());
      Backend<Device>::copy(product.strided<const C>(), Strided<T>{result, outputs});
    });
  }

  void input_grad(const T* output_grad, const T* weight, T* result) const {
    const Array filters = packed(weight, weight_layout());
    const Array total = Array::zeros(array_type<C, Device>, padded_shape());
    for_each_piece([&](const Piece& piece) {
      const Array under = total.viewed(patch_layout(piece));
      const Array product = Array::allocate(array_type<C, Device>, under.shape());
      Backend<Device>::matmul(Strided<const T>{output_grad, outputs_of(piece)},
                              matrices(filters, false), no_bias, false, product.data<C>());
      // Patches overlap, but one tap of each does not.
      for (Index y = 0; y < g_.kernel.height; ++y) {
        for (Index x = 0; x < g_.kernel.width; ++x) {
          const auto tap = [&](const Array& all) {
            return all.viewed(all.layout.sliced(4, y, 1).sliced(5, x, 1));
          };
          tap(product).add_to(tap(under));
        }
      }
    });
    Backend<Device>::copy(interior_of(total).template strided<const C>(),
                          Strided<T>{result, Layout::contiguous(g_.input_shape())});
  }

  void weight_grad(const T* input, const T* output_grad, C* result) const {
    const Array images = padded(input);
    const Array total = Array::zeros(array_type<C, Device>, weight_layout().shape);
    for_each_piece([&](const Piece& piece) {
      const Array patches = patches_of(images, piece);
      Backend<Device>::matmul(Strided<const T>{output_grad, outputs_of(piece).permuted({0, 2, 1})},
                              matrices(patches, false), no_bias, true, total.data<C>());
    });
    Backend<Device>::copy(total.strided<const C>(), Strided<C>{result, weight_layout()});
  }

 private:
  static constexpr Index most_patch_elements = Index{1} << 21;
  static constexpr const C* no_bias = nullptr;

  /// Whole images of the output, or rows of one.
  struct Piece {
    Index image, images, row, rows;
  };

  void for_each_piece(const auto& use) const {
    const Index per_row = g_.output.width * g_.kernel.height * g_.kernel.width * g_.in_channels;
    const Index rows = std::max<Index>(most_patch_elements / per_row, 1);
    const Index images = std::max<Index>(rows / g_.output.height, 1);
    for (Index image = 0; image < g_.batch; image += images) {
      for (Index row = 0; row < g_.output.height; row += rows) {
        use(Piece{image, std::min(images, g_.batch - image), row,
                  std::min(rows, g_.output.height - row)});
      }
    }
  }

  Shape padded_shape() const {
    return {g_.batch, g_.input.height + 2 * g_.padding.height,
            g_.input.width + 2 * g_.padding.width, g_.in_channels};
  }

  Array interior_of(const Array& images) const {
    return images.viewed(images.layout.sliced(1, g_.padding.height, g_.input.height)
                             .sliced(2, g_.padding.width, g_.input.width));
  }

  Array padded(const T* input) const {
    Array images = Array::zeros(array_type<T, Device>, padded_shape());
    Backend<Device>::copy(Strided<const T>{input, Layout::contiguous(g_.input_shape())},
                          interior_of(images).template strided<T>());
    return images;
  }

  /// [groups, images, rows, columns, kernel height, kernel width, channels], in the padded images.
  Layout patch_layout(const Piece& piece) const {
    const Strides steps = Layout::contiguous(padded_shape()).strides;
    const Index channels = g_.in_channels / g_.groups;
    return {{g_.groups, piece.images, piece.rows, g_.output.width, g_.kernel.height,
             g_.kernel.width, channels},
            {channels, steps[0], steps[1] * g_.stride.height, steps[2] * g_.stride.width,
             steps[1] * g_.dilation.height, steps[2] * g_.dilation.width, 1},
            piece.image * steps[0] + piece.row * g_.stride.height * steps[1]};
  }

  Array patches_of(const Array& images, const Piece& piece) const {
    return packed(images.data<const T>(), patch_layout(piece));
  }

  /// [groups, filters, kernel height, kernel width, channels].
  Layout weight_layout() const {
    Shape shape = g_.weight_shape().with(0, g_.out_channels / g_.groups);
    shape.insert(0, g_.groups);
    return Layout::contiguous(shape).permuted({0, 1, 3, 4, 2});
  }

  /// [groups, pixels, filters].
  Layout outputs_of(const Piece& piece) const {
    const Index first = (piece.image * g_.output.height + piece.row) * g_.output.width;
    const Shape shape{piece.images * piece.rows * g_.output.width, g_.groups,
                      g_.out_channels / g_.groups};
    return Layout::contiguous(shape, first * g_.out_channels).permuted({1, 0, 2});
  }

  static Array packed(const T* data, const Layout& layout) {
    Array copy = Array::allocate(array_type<T, Device>, layout.shape);
    Backend<Device>::copy(Strided<const T>{data, layout}, copy.strided<T>());
    return copy;
  }

  /// Patches or filters as the rows of one matrix for each group.
  Strided<const T> matrices(const Array& rows, bool transposed) const {
    const Index depth = g_.weight_shape().with(0, 1).numel();
    const Layout layout =
        Layout::contiguous({g_.groups, rows.shape().numel() / g_.groups / depth, depth});
    return {rows.data<const T>(), transposed ? layout.permuted({0, 2, 1}) : layout};
  }

  ConvGeometry g_;
};

}  // namespace retape::detail
