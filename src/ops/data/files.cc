// Datasets of the records of files.
#include "formats/record_source.h"
#include "ops/data/dataset.h"
#include "ops/text/csv.h"

namespace tensormill::ops::data {
namespace {

std::string string_input(const KernelContext& op, std::string_view name) {
  const Tensor& input = inputs_named(op, name).front();
  if (input.rank() != 0) throw invalid_argument("{} must be a scalar", name);
  return *input.data<std::string>();
}

Compression compression_input(const KernelContext& op) {
  return parse_compression(string_input(op, "compression_type"));
}

using Parser = std::function<Element(Tensor record, const RecordSource& file)>;

Element unparsed(Tensor record, const RecordSource& file) {
  remember_record(record, file);
  return {std::move(record)};
}

Tensor records_of_files(const KernelContext& op, const RecordFormat& format, const Parser& parse = unparsed) {
  const Tensor paths = op.input(0).owned();
  if (paths.rank() > 1) throw invalid_argument("filenames must be a scalar or a vector");
  return make_dataset([=] {
    return Cursor(
        [=, index = int64_t{0}, file = std::unique_ptr<RecordSource>()](StepWatch& /*watch*/) mutable -> Next {
          for (; file || index < paths.size(); file.reset()) {
            if (!file) file = format(paths.data<std::string>()[index++]);
            if (std::optional<std::string> record = file->next())
              return parse(Tensor::scalar(*std::move(record)), *file);
          }
          return std::nullopt;
        });
  });
}

Tensor fixed_length_dataset(KernelContext& op) {
  const FixedLayout layout{.header_bytes = scalar_input(op, "header_bytes"),
                           .record_bytes = scalar_input(op, "record_bytes"),
                           .footer_bytes = scalar_input(op, "footer_bytes"),
                           .allows_excess = false};
  return records_of_files(op, fixed_length_records(compression_input(op), layout));
}

Tensor csv_dataset(KernelContext& op) {
  const Element defaults = owned(inputs_named(op, "record_defaults"));
  const auto selected = inputs_named(op, "select_cols").front().integers();
  const std::string delimiter = string_input(op, "field_delim");
  const std::string missing = string_input(op, "na_value");
  const bool has_quotes = scalar_input(op, "use_quote_delim") != 0;
  const bool has_header = scalar_input(op, "header") != 0;
  std::vector<Shape> shapes;
  for (const Tensor& fallback : defaults) shapes.emplace_back(fallback.dims());
  check_csv_options(shapes, op.attr<std::vector<DType>>("output_types"), selected, delimiter);

  const RecordFormat format = has_quotes ? csv_records(compression_input(op), has_header, delimiter.front())
                                         : text_lines(compression_input(op), has_header ? 1 : 0);
  return records_of_files(op, format, [=](const Tensor& record, const RecordSource& file) {
    try {
      Results<Tensor> columns = decode_csv({defaults, selected, missing, delimiter.front(), has_quotes}, record);
      return Element(std::make_move_iterator(columns.begin()), std::make_move_iterator(columns.end()));
    } catch (const Error& error) {
      throw Error(error.code(), fmt::format("{}:{}: {}", file.path(), file.position().value_or(0), error.what()));
    }
  });
}

void define_ops(OpRegistry& registry) {
  // The size of the buffer changes no result, and is ours to choose.
  const auto from_files = [&](const std::string& name) -> OpDef& {
    return dataset_op(registry, name)
        .input("filenames: string")
        .input("compression_type: string")
        .input("buffer_size: int64");
  };
  from_files("TextLineDataset").kernel([](KernelContext& op) {
    return records_of_files(op, text_lines(compression_input(op)));
  });
  from_files("TFRecordDataset").kernel([](KernelContext& op) {
    return records_of_files(op, tf_records(compression_input(op)));
  });
  from_files("CSVDataset")
      .input("header: bool")
      .input("field_delim: string")
      .input("use_quote_delim: bool")
      .input("na_value: string")
      .input("select_cols: int64")
      .input("record_defaults: output_types")
      .attr("output_types: list(type)")
      .attr("output_shapes: list(shape)")
      .kernel(csv_dataset);
  dataset_op(registry, "FixedLengthRecordDatasetV2")
      .input("filenames: string")
      .input("header_bytes: int64")
      .input("record_bytes: int64")
      .input("footer_bytes: int64")
      .input("buffer_size: int64")
      .input("compression_type: string")
      .kernel(fixed_length_dataset);
}

const OpFamily kFamily(define_ops);

}  // namespace
}  // namespace tensormill::ops::data
