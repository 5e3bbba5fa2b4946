#include <cerrno>

#include "binding/exports.h"
#include "binding/views.h"
#include "format/frame.h"
#include "os/os.h"

namespace tensordump::binding {
namespace {

Napi::Value verifiedHeads(const Napi::CallbackInfo& call) {
  return Napi::Number::New(call.Env(), static_cast<double>(format::verifiedHeads(viewed(call[0]))));
}

void sealFrames(const Napi::CallbackInfo& call) {
  format::sealFrames(viewed(call[0]), static_cast<uint64_t>(call[1].As<Napi::Number>().Int64Value()));
}

Napi::Value isLocked(const Napi::CallbackInfo& call) {
  const int fd = call[0].As<Napi::Number>().Int32Value();
  return Napi::Boolean::New(call.Env(), Os().lock(fd, LockMode::Probe) == -EWOULDBLOCK);
}

}  // namespace

void exportStorage(Napi::Env env, Napi::Object exports) {
  exports["verifiedHeads"] = Napi::Function::New<verifiedHeads>(env);
  exports["sealFrames"] = Napi::Function::New<sealFrames>(env);
  exports["isLocked"] = Napi::Function::New<isLocked>(env);
}

}  // namespace tensordump::binding
