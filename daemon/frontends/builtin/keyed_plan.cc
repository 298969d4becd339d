#include "daemon/frontends/builtin/keyed_plan.h"

#include <utility>

namespace kiln::daemon {

KeyedPlan::KeyedPlan(kernels::Plan plan, compiler::Job common, const std::string& headers_digest)
    : outline_(std::move(plan)), common_(std::move(common)) {
  for (const v1::Variant& variant : std::exchange(outline_.variants, {})) {
    variants_.Append(variant.SerializeAsString());
  }
  for (size_t i = 0; i < outline_.sources.size(); ++i) {
    bodies_.Append(std::exchange(outline_.sources[i].body, {}));
    source_keys_.push_back(cache::SourceKey(KeyInputs(Unpack(i).job, headers_digest)));
  }
  outline_.segments.shrink_to_fit();
  outline_.sources.shrink_to_fit();
}

v1::Variant KeyedPlan::VariantOf(const Segment& segment) const {
  v1::Variant variant;
  variant.ParseFromString(variants_[segment.variant]);
  return variant;
}

KeyedJob KeyedPlan::Unpack(size_t source) const {
  const kernels::KernelSource& outline = outline_.sources[source];
  KeyedJob keyed = {.job = common_, .label = outline.label, .effort = outline.effort};
  keyed.job.prefix = outline.prefix;
  keyed.job.body = bodies_[source];
  keyed.job.entry = outline.entry;
  return keyed;
}

std::shared_ptr<const KeyedJob> KeyedPlan::JobAt(size_t source) const {
  auto keyed = std::make_shared<KeyedJob>(Unpack(source));
  keyed->source_key = source_keys_[source];
  return keyed;
}

std::shared_ptr<const KeyedJob> KeyedPlan::JobOf(const Segment& segment) const {
  return JobAt(segment.source);
}

std::vector<std::shared_ptr<const KeyedJob>> KeyedPlan::AllJobs() const {
  std::vector<std::shared_ptr<const KeyedJob>> jobs;
  jobs.reserve(source_keys_.size());
  for (size_t i = 0; i < source_keys_.size(); ++i) jobs.push_back(JobAt(i));
  return jobs;
}

size_t KeyedPlan::bytes() const {
  size_t bytes =
      sizeof(*this) + variants_.bytes() + bodies_.bytes() + segments().size() * sizeof(Segment);
  for (const kernels::KernelSource& source : outline_.sources) {
    bytes += sizeof(source) + source.label.size() + source.prefix.size() + source.entry.size();
  }
  for (const std::string& key : source_keys_) bytes += sizeof(std::string) + key.size();
  return bytes;
}

}  // namespace kiln::daemon
