#include "binding/exports.h"
#include "os/process.h"

namespace tensordump::binding {
namespace {

int intOf(const Napi::Value& value) { return value.As<Napi::Number>().Int32Value(); }

Napi::Value tree(const Napi::CallbackInfo& call) {
  auto pids = Napi::Array::New(call.Env());
  for (const int pid : processTree(intOf(call[0]), call[1].As<Napi::String>().Utf8Value())) pids[pids.Length()] = pid;
  return pids;
}

}  // namespace

void exportProcesses(Napi::Env env, Napi::Object exports) { exports["processTree"] = Napi::Function::New<tree>(env); }

}  // namespace tensordump::binding
