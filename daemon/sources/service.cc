#include "daemon/sources/user_sources.h"
#include "kiln/v1/sources.grpc.pb.h"

namespace kiln::sources {
namespace {

class SourcesService final : public v1::Sources::Service {
 public:
  SourcesService(daemon::Gate& gate, UserSources& sources) : gate_(gate), sources_(sources) {}

  grpc::Status Compile(grpc::ServerContext* context, const v1::CompileRequest* request,
                       v1::CompileResponse* response) override {
    return gate_.Serve(
        context, daemon::Access::kAnyone, response,
        [&](const daemon::Caller& caller) { return sources_.Compile(*request, caller); });
  }

 private:
  daemon::Gate& gate_;
  UserSources& sources_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeSourcesService(daemon::Gate& gate, UserSources& sources) {
  return std::make_unique<SourcesService>(gate, sources);
}

}  // namespace kiln::sources
