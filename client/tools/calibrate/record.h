#pragma once

#include <cstddef>
#include <fstream>
#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "kiln/v1/calibration_record.pb.h"

namespace kiln::tools::calibrate {

inline constexpr int kRecordFormat = 1;
inline constexpr size_t kMaxRecordBytes = size_t{1} << 30;

// A record holds what has been measured on one card under one cache policy, in one run or several.
struct Record {
  // This is the last run's header, with the cost models of all.
  v1::RecordHeader header;
  // These are the last of each shape and candidate. One that was taken under a model with other
  // features than the header's has none.
  std::vector<v1::Measurement> measurements;
  // This is the length of the text without a last line that an interruption cut short.
  size_t intact_bytes = 0;
  // This says whether the weights of a type, N and K are held out.
  std::map<std::tuple<std::string, int64_t, int64_t>, bool> roles;

  // Fails if `next` is of another card or policy, or of a later format.
  absl::Status StartRun(const v1::RecordHeader& next);
  // Fails if the key's weights would judge a fit which they take part in.
  absl::Status AssignRole(const v1::RequestKey& key, bool held_out);
  // Adds `model`, or puts it in place of the one of its name.
  void SetCostModel(const v1::CostModel& model);
};

// An error names the file and the line.
absl::StatusOr<Record> ParseRecord(absl::string_view name, absl::string_view text);

// Identifies a measurement within its record.
std::string MeasurementId(const v1::Measurement& measurement);

// Returns one line of a record, with its line end.
std::string ToLine(const google::protobuf::Message& header_or_measurement);

// Appends to a record's file a line at a time, so that an interruption loses at most one.
class RecordWriter {
 public:
  // Keeps the first `intact_bytes` of the file.
  static absl::StatusOr<RecordWriter> Open(const std::string& path, size_t intact_bytes);

  absl::Status Append(const google::protobuf::Message& header_or_measurement);

 private:
  RecordWriter() = default;

  std::string path_;
  std::ofstream file_;
};

}  // namespace kiln::tools::calibrate
