#include "client/tools/calibrate/record.h"

#include <google/protobuf/util/json_util.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/files.h"
#include "base/quote.h"
#include "base/status_macros.h"

namespace kiln::tools::calibrate {
namespace {

absl::Status ParseJson(absl::string_view line, google::protobuf::Message& message) {
  google::protobuf::util::JsonParseOptions options;
  options.ignore_unknown_fields = true;
  const auto status =
      google::protobuf::util::JsonStringToMessage(std::string{line}, &message, options);
  if (status.ok()) return absl::OkStatus();
  const std::string cause(status.message());
  return absl::DataLossError(
      absl::StrCat("damaged JSON: ", Quote(cause.substr(0, cause.find('\n')))));
}

bool AllFiniteAndAtLeast(const google::protobuf::RepeatedField<double>& values, double least) {
  return std::all_of(values.begin(), values.end(),
                     [&](double value) { return std::isfinite(value) && value >= least; });
}

absl::Status CheckMeasurement(const v1::Measurement& measurement, const v1::RecordHeader& header) {
  constexpr double kShortestMicroseconds = 1e-3;
  if (header.kiln_calibration() == 0) {
    return absl::DataLossError("a record of `kiln calibrate` starts with its header");
  }
  if (!measurement.key().has_shape() || measurement.candidate().empty()) {
    return absl::DataLossError("a measurement needs a key with a shape, and a candidate");
  }
  if (measurement.microseconds().empty() == measurement.failure().empty()) {
    return absl::DataLossError("a measurement has either microseconds or a failure");
  }
  if (!AllFiniteAndAtLeast(measurement.microseconds(), kShortestMicroseconds)) {
    return absl::DataLossError("a time is not a positive number");
  }
  for (const v1::CostModel& model : header.cost_models()) {
    if (model.name() != measurement.cost_model()) continue;
    if (model.feature_names_size() == measurement.features_size() &&
        AllFiniteAndAtLeast(measurement.features(), -HUGE_VAL)) {
      return absl::OkStatus();
    }
    return absl::DataLossError(absl::StrCat("the cost model has ", model.feature_names_size(),
                                            " features, each a finite number"));
  }
  return absl::DataLossError(
      absl::StrCat("no header names the cost model ", Quote(measurement.cost_model())));
}

// `positions` finds each measurement of `record` by its id.
absl::Status AddLine(absl::string_view line, Record& record,
                     std::map<std::string, size_t>& positions) {
  if (absl::StrContains(line, "\"kiln_calibration\"")) {
    v1::RecordHeader header;
    KILN_RETURN_IF_ERROR(ParseJson(line, header));
    return record.StartRun(header);
  }
  v1::Measurement measurement;
  KILN_RETURN_IF_ERROR(ParseJson(line, measurement));
  KILN_RETURN_IF_ERROR(CheckMeasurement(measurement, record.header));
  KILN_RETURN_IF_ERROR(record.AssignRole(measurement.key(), measurement.held_out()));
  const auto [entry, is_new] = positions.emplace(MeasurementId(measurement), positions.size());
  if (is_new) record.measurements.emplace_back();
  record.measurements[entry->second] = std::move(measurement);
  return absl::OkStatus();
}

// `cat` joins a header to a last line that has no end. Returns that line, or nothing.
absl::string_view TextBeforeHeader(absl::string_view line) {
  const size_t header = line.rfind("{\"kiln_calibration\"");
  return line.substr(0, header == absl::string_view::npos ? 0 : header);
}

}  // namespace

absl::Status Record::StartRun(const v1::RecordHeader& next) {
  if (next.kiln_calibration() != kRecordFormat) {
    return absl::FailedPreconditionError(absl::StrCat("the record has format ",
                                                      next.kiln_calibration(),
                                                      ", and this Kiln reads ", kRecordFormat));
  }
  if (header.kiln_calibration() != 0 &&
      (header.gpu_model() != next.gpu_model() || header.cache_policy() != next.cache_policy())) {
    const auto describe = [](const v1::RecordHeader& run) {
      return absl::StrCat(Quote(run.gpu_model()), " with a ", Quote(run.cache_policy()), " cache");
    };
    return absl::FailedPreconditionError(
        absl::StrCat("a run on ", describe(next), " cannot join a record of ", describe(header)));
  }
  for (const v1::CostModel& model : next.cost_models()) {
    if (model.coefficients_size() != model.feature_names_size() ||
        !AllFiniteAndAtLeast(model.coefficients(), 0)) {
      return absl::DataLossError("a cost model needs a coefficient of 0 or more for each feature");
    }
    SetCostModel(model);
  }
  auto models = header.cost_models();
  header = next;
  *header.mutable_cost_models() = std::move(models);
  return absl::OkStatus();
}

absl::Status Record::AssignRole(const v1::RequestKey& key, bool held_out) {
  const v1::Shape& shape = key.shape();
  const auto role = roles.try_emplace({key.dtype(), shape.n(), shape.k()}, held_out).first;
  if (role->second == held_out) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("N = ", shape.n(), ", K = ", shape.k(),
                   " would be both a training and a held-out shape of one record"));
}

void Record::SetCostModel(const v1::CostModel& model) {
  auto& models = *header.mutable_cost_models();
  const auto old = std::find_if(models.begin(), models.end(),
                                [&](const auto& other) { return other.name() == model.name(); });
  if (old == models.end()) {
    *models.Add() = model;
    return;
  }
  if (!std::equal(old->feature_names().begin(), old->feature_names().end(),
                  model.feature_names().begin(), model.feature_names().end())) {
    for (v1::Measurement& measurement : measurements) {
      if (measurement.cost_model() == model.name()) measurement.clear_features();
    }
  }
  *old = model;
}

absl::StatusOr<Record> ParseRecord(absl::string_view name, absl::string_view text) {
  Record record = {.intact_bytes = text.size()};
  std::map<std::string, size_t> positions;
  int number = 0;
  for (const absl::string_view raw : absl::StrSplit(text, '\n')) {
    ++number;
    absl::string_view line = absl::StripAsciiWhitespace(absl::StripPrefix(raw, "\ufeff"));
    if (line.empty()) continue;
    if (const absl::string_view last = TextBeforeHeader(line);
        !last.empty() && record.header.kiln_calibration() != 0) {
      AddLine(last, record, positions).IgnoreError();  // It may have been cut short.
      line.remove_prefix(last.size());
    }
    const absl::Status status = AddLine(line, record, positions);
    if (status.ok()) continue;
    // With no header before it, this may be some other file, which resuming must not shorten.
    const bool cut_short = raw.end() == text.end() && record.header.kiln_calibration() != 0 &&
                           absl::StartsWith(status.message(), "damaged JSON");
    if (!cut_short) {
      return absl::Status(status.code(),
                          absl::StrCat(name, ", line ", number, ": ", status.message()));
    }
    record.intact_bytes -= raw.size();
  }
  return record;
}

std::string MeasurementId(const v1::Measurement& measurement) {
  return absl::StrCat(measurement.candidate(), "\n", measurement.key().SerializeAsString());
}

std::string ToLine(const google::protobuf::Message& header_or_measurement) {
  google::protobuf::util::JsonPrintOptions options;
  options.preserve_proto_field_names = true;
  std::string line;
  // Only a message that holds an Any can fail to print.
  static_cast<void>(
      google::protobuf::util::MessageToJsonString(header_or_measurement, &line, options));
  return line + "\n";
}

absl::StatusOr<RecordWriter> RecordWriter::Open(const std::string& path, size_t intact_bytes) {
  RecordWriter writer;
  writer.path_ = path;
  writer.file_.open(path, std::ios::app);
  if (!writer.file_ || truncate(path.c_str(), static_cast<off_t>(intact_bytes)) != 0) {
    return ErrnoError("cannot write " + path);
  }
  std::ifstream kept(path);
  if (intact_bytes > 0 && kept.seekg(-1, std::ios::end).get() != '\n') writer.file_ << '\n';
  return writer;
}

absl::Status RecordWriter::Append(const google::protobuf::Message& header_or_measurement) {
  file_ << ToLine(header_or_measurement) << std::flush;
  return file_ ? absl::OkStatus() : ErrnoError("cannot write " + path_);
}

}  // namespace kiln::tools::calibrate
