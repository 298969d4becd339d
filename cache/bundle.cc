#include "cache/bundle.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/cuda_version.h"
#include "base/log.h"
#include "base/status_macros.h"
#include "cache/packing.h"

namespace kiln::cache {
namespace {

constexpr absl::string_view kMagic = "KILNBNDL";
constexpr uint64_t kBundleVersion = 1;
constexpr uint64_t kNumberBytes = 8;
constexpr uint64_t kHeaderBytes = kMagic.size() + kNumberBytes;
constexpr uint64_t kChecksumBytes = 64;
constexpr uint64_t kTrailerBytes = kNumberBytes + kChecksumBytes;
constexpr uint64_t kMaxIndexBytes = uint64_t{64} << 20;

std::string EncodeNumber(uint64_t number) {
  std::string bytes(kNumberBytes, '\0');
  for (char& byte : bytes) byte = static_cast<char>(std::exchange(number, number >> 8));
  return bytes;
}

uint64_t DecodeNumber(absl::string_view bytes) {
  uint64_t number = 0;
  for (size_t i = 0; i < kNumberBytes; ++i) {
    number |= uint64_t{static_cast<unsigned char>(bytes[i])} << (8 * i);
  }
  return number;
}

absl::Status Damaged(absl::string_view how) {
  return absl::DataLossError(absl::StrCat("the bundle is damaged: ", how));
}

}  // namespace

absl::Status BundleWriter::Append(absl::string_view bytes) {
  const std::string header = bytes_ == 0 ? absl::StrCat(kMagic, EncodeNumber(kBundleVersion)) : "";
  for (const absl::string_view piece : {absl::string_view(header), bytes}) {
    if (piece.empty()) continue;
    checksum_.Add(piece);
    bytes_ += piece.size();
    KILN_RETURN_IF_ERROR(sink_(piece));
  }
  return absl::OkStatus();
}

absl::Status BundleWriter::Add(const v1::Artifact& artifact) {
  const std::string packed = Pack(artifact);
  KILN_RETURN_IF_ERROR(Append(packed));
  v1::BundleIndex::Entry& entry = *index_.add_entries();
  entry.set_source_key(artifact.metadata().source_key());
  entry.set_offset(bytes_ - packed.size());
  entry.set_size(packed.size());
  entry.set_sha256(Sha256Hex(packed));
  return absl::OkStatus();
}

absl::Status BundleWriter::Finish() {
  const std::string index = index_.SerializeAsString();
  if (index.size() > kMaxIndexBytes) {
    return absl::ResourceExhaustedError(
        absl::StrCat(index_.entries_size(), " entries are too many for one bundle"));
  }
  KILN_RETURN_IF_ERROR(Append(index + EncodeNumber(index.size())));
  bytes_ += kChecksumBytes;
  return sink_(checksum_.Finish());
}

absl::StatusOr<std::unique_ptr<Bundle>> Bundle::Open(UniqueFd file, std::string name) {
  struct stat about {};
  if (fstat(file.get(), &about) != 0 || !S_ISREG(about.st_mode)) {
    return absl::InvalidArgumentError("a bundle must be a regular file");
  }
  const auto size = static_cast<uint64_t>(about.st_size);
  std::unique_ptr<Bundle> bundle(new Bundle(std::move(file), std::move(name)));
  KILN_RETURN_IF_ERROR(bundle->CheckHeader(size));
  KILN_RETURN_IF_ERROR(bundle->CheckChecksum(size));
  KILN_RETURN_IF_ERROR(bundle->LoadIndex(size));
  KILN_RETURN_IF_ERROR(bundle->Verify());
  for (const v1::BundleIndex::Entry& entry : bundle->index_.entries()) {
    bundle->by_source_key_[entry.source_key()].push_back(&entry);
  }
  return bundle;
}

absl::StatusOr<std::string> Bundle::ReadAt(uint64_t offset, uint64_t size) const {
  std::string bytes(size, '\0');
  for (uint64_t done = 0; done < size;) {
    const ssize_t count = TEMP_FAILURE_RETRY(
        pread(file_.get(), bytes.data() + done, size - done, static_cast<off_t>(offset + done)));
    if (count <= 0) return Damaged("a part of it cannot be read");
    done += count;
  }
  return bytes;
}

absl::Status Bundle::CheckHeader(uint64_t file_size) const {
  KILN_ASSIGN_OR_RETURN(const std::string header, ReadAt(0, std::min(file_size, kHeaderBytes)));
  if (!header.starts_with(kMagic.data())) {
    return absl::InvalidArgumentError("this is not a Kiln bundle");
  }
  if (file_size < kHeaderBytes + kTrailerBytes) return Damaged("it is cut short");
  const uint64_t version = DecodeNumber(header.substr(kMagic.size()));
  if (version == kBundleVersion) return absl::OkStatus();
  return absl::UnimplementedError(absl::StrCat("the bundle's format is version ", version,
                                               " and this kilnd reads version ", kBundleVersion));
}

absl::Status Bundle::CheckChecksum(uint64_t file_size) const {
  constexpr uint64_t kPiece = uint64_t{1} << 20;
  const uint64_t end = file_size - kChecksumBytes;
  Sha256 checksum;
  for (uint64_t offset = 0; offset < end; offset += kPiece) {
    KILN_ASSIGN_OR_RETURN(const std::string piece, ReadAt(offset, std::min(kPiece, end - offset)));
    checksum.Add(piece);
  }
  KILN_ASSIGN_OR_RETURN(const std::string written, ReadAt(end, kChecksumBytes));
  return written == checksum.Finish() ? absl::OkStatus() : Damaged("its checksum does not match");
}

absl::Status Bundle::LoadIndex(uint64_t file_size) {
  const uint64_t end = file_size - kTrailerBytes;
  KILN_ASSIGN_OR_RETURN(const std::string size_field, ReadAt(end, kNumberBytes));
  const uint64_t size = DecodeNumber(size_field);
  if (size > std::min(kMaxIndexBytes, end - kHeaderBytes)) return Damaged("its index is too long");
  KILN_ASSIGN_OR_RETURN(const std::string index, ReadAt(end - size, size));
  if (!index_.ParseFromString(index)) return Damaged("its index cannot be decoded");
  uint64_t offset = kHeaderBytes;
  for (const v1::BundleIndex::Entry& entry : index_.entries()) {
    if (entry.offset() != offset ||
        entry.size() > std::min(kMaxArtifactBytes, end - size - offset)) {
      return Damaged("its index points outside its entries");
    }
    offset += entry.size();
  }
  return absl::OkStatus();
}

absl::StatusOr<v1::Artifact> Bundle::Read(const v1::BundleIndex::Entry& entry) const {
  KILN_ASSIGN_OR_RETURN(const std::string packed, ReadAt(entry.offset(), entry.size()));
  if (Sha256Hex(packed) != entry.sha256()) return Damaged("an entry does not match its digest");
  absl::StatusOr<v1::Artifact> artifact = Unpack(packed, entry.source_key());
  if (!artifact.ok()) return Damaged(artifact.status().message());
  return artifact;
}

std::vector<v1::Artifact> Bundle::GetAll(const std::string& source_key) const {
  std::vector<v1::Artifact> artifacts;
  const auto found = by_source_key_.find(source_key);
  if (found == by_source_key_.end()) return artifacts;
  for (const v1::BundleIndex::Entry* entry : found->second) {
    if (absl::StatusOr<v1::Artifact> artifact = Read(*entry); artifact.ok()) {
      artifacts.push_back(*std::move(artifact));
    } else {
      damaged_ = true;
      log::Error("bundle_entry_unreadable",
                 {{"source_key", source_key}, {"cause", artifact.status().message()}});
    }
  }
  return artifacts;
}

std::optional<v1::Artifact> Bundle::Get(const Query& query) const {
  std::optional<v1::Artifact> best;
  for (v1::Artifact& artifact : GetAll(query.source_key)) {
    if (DriverLoads(query.driver_version, artifact.metadata().toolkit_version()) &&
        (!best || best->metadata().compiler_build() != query.compiler_build)) {
      best = std::move(artifact);
    }
  }
  return best;
}

absl::Status Bundle::Verify() const {
  absl::Status status;
  for (const v1::BundleIndex::Entry& entry : index_.entries()) status.Update(Read(entry).status());
  damaged_ = !status.ok();
  return status;
}

std::string Bundle::Problem() const {
  if (!damaged_) return "";
  return absl::StrCat("the bundle ", name_,
                      " was changed or damaged under kilnd: restore it, and restart kilnd");
}

}  // namespace kiln::cache
