// Opens a Parquet file with Arrow, unpacks its columns, and words Arrow's errors.
#pragma once

#include <arrow/array/array_base.h>
#include <arrow/chunked_array.h>
#include <arrow/memory_pool.h>
#include <arrow/type.h>
#include <parquet/arrow/reader.h>
#include <parquet/exception.h>

#include <algorithm>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <system_error>

#include "retape/core/error.hpp"
#include "retape/core/shape.hpp"
#include "retape/data/text_file.hpp"

namespace retape::detail {

class ParquetFile {
 public:
  static constexpr std::string_view op = "read_table";

  ParquetFile(const std::filesystem::path& path, Index max_bytes)
      : name_(path.string()), max_bytes_(max_bytes), pool_(&counted_, working_bytes(max_bytes)) {
    std::error_code error;
    const auto size = static_cast<Index>(std::filesystem::file_size(path, error));
    if (error) refuse(error.message());
    if (size > max_bytes) refuse(join("its ", size, " bytes exceed the limit of ", max_bytes));

    parquet::ReaderProperties properties(&pool_);
    properties.enable_buffered_stream();
    properties.set_page_checksum_verification(true);
    parquet::arrow::FileReaderBuilder builder;
    check([&] { return builder.OpenFile(name_, false, properties); });
    check([&] { return builder.memory_pool(&pool_)->Build().Value(&reader_); });
    check([&] { return reader_->GetSchema(&schema_); });
    rows_ = reader_->parquet_reader()->metadata()->num_rows();
    if (rows_ < 0) refuse("it is damaged: its number of rows is negative");
  }

  const std::string& name() const { return name_; }
  const arrow::Schema& schema() const { return *schema_; }
  Index rows() const { return rows_; }

  /// Calls `take` with one array after another, which have `rows()` values in all.
  void read_column(int field, const auto& take) {
    constexpr Index batch_rows = 8192;
    std::unique_ptr<parquet::arrow::ColumnReader> column;
    check([&] { return reader_->GetColumn(field, &column); });
    Index count = 0;
    while (true) {
      std::shared_ptr<arrow::ChunkedArray> batch;
      check([&] { return column->NextBatch(batch_rows, &batch); });
      if (!batch || batch->length() == 0) break;
      count += batch->length();
      if (count > rows_) break;
      check([&] { return batch->Validate(); });
      for (const auto& values : batch->chunks()) take(*values);
    }
    if (count != rows_) {
      refuse(join("it is damaged: '", schema_->field(field)->name(), "' does not have the ", rows_,
                  " rows that the file declares"));
    }
  }

  [[noreturn]] void refuse(const std::string& cause) const { fail(op, name_, ": ", cause); }

  [[noreturn]] void refuse_unpacked_size() const {
    refuse(join("unpacked, its columns exceed the limit of ", max_bytes_, " bytes"));
  }

 private:
  /// Arrow unpacks a batch before its cells can be counted, in buffers that grow by doubling.
  static Index working_bytes(Index max_bytes) {
    return 2 * std::clamp<Index>(max_bytes, 0, Index{1} << 60) + (Index{64} << 20);
  }

  /// Arrow reports most failures as a status, and some as an exception.
  void check(const auto& call) const {
    arrow::Status status;
    try {
      status = call();
    } catch (const parquet::ParquetStatusException& error) {
      status = error.status();
    } catch (const parquet::ParquetException& error) {
      status = arrow::Status::Invalid(error.what());
    }
    if (status.ok()) return;
    if (status.IsOutOfMemory()) refuse_unpacked_size();
    std::string cause(trim(status.message()));
    std::ranges::replace_if(cause, [](unsigned char byte) { return byte < ' '; }, ' ');
    // A status with a detail carries the system's errno, so the file's bytes are not to blame.
    if (status.IsNotImplemented() || status.detail()) refuse("Arrow cannot read it: " + cause);
    refuse("it is truncated, damaged or not a Parquet file; Arrow says: " + cause);
  }

  std::string name_;
  Index max_bytes_;
  Index rows_ = 0;
  // Arrow's default allocator would keep its memory for the rest of the run.
  arrow::ProxyMemoryPool counted_{arrow::system_memory_pool()};
  arrow::CappedMemoryPool pool_;
  std::unique_ptr<parquet::arrow::FileReader> reader_;
  std::shared_ptr<arrow::Schema> schema_;
};

}  // namespace retape::detail
