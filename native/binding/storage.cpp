#include <algorithm>
#include <cerrno>

#include "binding/exports.h"
#include "binding/views.h"
#include "format/skim.h"
#include "os/os.h"
#include "parallel/scan.h"

namespace tensordump::binding {
namespace {

std::span<const std::byte> headAt(const Napi::CallbackInfo& call) {
  const auto heads = viewed(call[0]);
  return heads.subspan(std::min<size_t>(heads.size(), call[1].As<Napi::Number>().Uint32Value()));
}

Napi::Value isSound(const Napi::CallbackInfo& call) {
  return Napi::Boolean::New(call.Env(), format::isSound(headAt(call)));
}

Napi::Value seriesOf(const Napi::CallbackInfo& call) {
  const auto& tensor = *reinterpret_cast<const format::TensorHead*>(headAt(call).data());
  return Napi::Number::New(call.Env(), format::seriesOf(tensor, call[2].As<Napi::Number>().Uint32Value()));
}

Napi::Value followHeads(const Napi::CallbackInfo& call) {
  const auto stretch = viewed<double>(call[1]);
  auto position = static_cast<uint64_t>(stretch[0]);
  const size_t followed = format::followHeads(viewed(call[0]), position, static_cast<uint64_t>(stretch[1]));
  stretch[0] = static_cast<double>(position);
  return Napi::Number::New(call.Env(), static_cast<double>(followed));
}

void skim(const Napi::CallbackInfo& call) {
  const format::Columns columns{viewed<uint32_t>(call[2]).data(), viewed<uint32_t>(call[3]).data(),
                                viewed<double>(call[4]).data(),   viewed<double>(call[5]).data(),
                                viewed<double>(call[6]).data(),   viewed<double>(call[7]).data(),
                                viewed<uint8_t>(call[8]).data(),  viewed<uint32_t>(call[9]).data()};
  format::skim(viewed(call[0]), viewed<format::SkimCursor>(call[1]).front(), columns);
}

int descriptorOf(const Napi::Value& value) { return value.As<Napi::Number>().Int32Value(); }
uint64_t offsetOf(const Napi::Value& value) { return static_cast<uint64_t>(value.As<Napi::Number>().Int64Value()); }

void sealFrames(const Napi::CallbackInfo& call) { format::sealFrames(viewed(call[0]), offsetOf(call[1])); }

Napi::Value framesAreIntact(const Napi::CallbackInfo& call) {
  return Napi::Boolean::New(call.Env(),
                            parallel::framesAreIntact(viewed(call[0]), descriptorOf(call[1]), offsetOf(call[2])));
}

Napi::Value statisticsOfFile(const Napi::CallbackInfo& call) {
  const auto dtype = static_cast<Dtype>(call[0].As<Napi::Number>().Uint32Value());
  const auto stats = parallel::statisticsOfFile(dtype, descriptorOf(call[1]), offsetOf(call[2]), offsetOf(call[3]));
  if (stats) viewed<Stats>(call[4]).front() = *stats;
  return Napi::Boolean::New(call.Env(), stats.has_value());
}

Napi::Value isLocked(const Napi::CallbackInfo& call) {
  return Napi::Boolean::New(call.Env(), Os().lock(descriptorOf(call[0]), LockMode::Probe) == -EWOULDBLOCK);
}

Napi::Value showsLocks(const Napi::CallbackInfo& call) {
  Volume volume;
  return Napi::Boolean::New(call.Env(), Os().inspect(descriptorOf(call[0]), volume) == 0 && volume.showsLocks);
}

}  // namespace

void exportStorage(Napi::Env env, Napi::Object exports) {
  exports["isSound"] = Napi::Function::New<isSound>(env);
  exports["seriesOf"] = Napi::Function::New<seriesOf>(env);
  exports["followHeads"] = Napi::Function::New<followHeads>(env);
  exports["skim"] = Napi::Function::New<skim>(env);
  exports["sealFrames"] = Napi::Function::New<sealFrames>(env);
  exports["framesAreIntact"] = Napi::Function::New<framesAreIntact>(env);
  exports["statisticsOfFile"] = Napi::Function::New<statisticsOfFile>(env);
  exports["isLocked"] = Napi::Function::New<isLocked>(env);
  exports["showsLocks"] = Napi::Function::New<showsLocks>(env);
}

}  // namespace tensordump::binding
