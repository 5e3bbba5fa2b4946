#include <algorithm>
#include <cerrno>

#include "binding/exports.h"
#include "binding/views.h"
#include "format/columns.h"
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

Napi::Value followHeads(const Napi::CallbackInfo& call) {
  const auto stretch = viewed<double>(call[1]);
  auto position = static_cast<uint64_t>(stretch[0]);
  const size_t followed = format::followHeads(viewed(call[0]), position, static_cast<uint64_t>(stretch[1]));
  stretch[0] = static_cast<double>(position);
  return Napi::Number::New(call.Env(), static_cast<double>(followed));
}

template <typename Element>
Element* column(const Napi::Value& columns, const char* name) {
  return viewed<Element>(columns.As<Napi::Object>().Get(name)).data();
}

void fillColumns(const Napi::CallbackInfo& call) {
  const Napi::Value out = call[2];
  const format::Columns columns{
      column<uint32_t>(out, "offsets"), column<double>(out, "sequences"), column<double>(out, "steps"),
      column<double>(out, "series"),    column<uint32_t>(out, "models"),  column<double>(out, "min"),
      column<double>(out, "max"),       column<uint8_t>(out, "traits"),   column<uint32_t>(out, "highlights")};
  viewed<format::ColumnCounts>(call[3]).front() =
      format::fillColumns(viewed(call[0]), call[1].As<Napi::Number>().Uint32Value(), columns);
}

int descriptorOf(const Napi::Value& value) { return value.As<Napi::Number>().Int32Value(); }
uint64_t offsetOf(const Napi::Value& value) { return static_cast<uint64_t>(value.As<Napi::Number>().Int64Value()); }

void sealFrames(const Napi::CallbackInfo& call) { format::sealFrames(viewed(call[0]), offsetOf(call[1])); }

Napi::Value recoverHeld(const Napi::CallbackInfo& call) {
  const size_t length = format::recoverHeld(viewed(call[0]), offsetOf(call[1]), offsetOf(call[2]), viewed(call[3]));
  return Napi::Number::New(call.Env(), static_cast<double>(length));
}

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
  exports["followHeads"] = Napi::Function::New<followHeads>(env);
  exports["fillColumns"] = Napi::Function::New<fillColumns>(env);
  exports["sealFrames"] = Napi::Function::New<sealFrames>(env);
  exports["recoverHeld"] = Napi::Function::New<recoverHeld>(env);
  exports["framesAreIntact"] = Napi::Function::New<framesAreIntact>(env);
  exports["statisticsOfFile"] = Napi::Function::New<statisticsOfFile>(env);
  exports["isLocked"] = Napi::Function::New<isLocked>(env);
  exports["showsLocks"] = Napi::Function::New<showsLocks>(env);
}

}  // namespace tensordump::binding
