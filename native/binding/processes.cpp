#include "binding/exports.h"
#include "os/process.h"
#include "os/sentinel.h"

namespace tensordump::binding {
namespace {

int intOf(const Napi::Value& value) { return value.As<Napi::Number>().Int32Value(); }

std::string utf8Of(const Napi::Value& value) { return value.As<Napi::String>().Utf8Value(); }

Napi::Value tree(const Napi::CallbackInfo& call) {
  auto pids = Napi::Array::New(call.Env());
  for (const int pid : processTree(intOf(call[0]), utf8Of(call[1]))) pids[pids.Length()] = pid;
  return pids;
}

Napi::Value mostDescriptors(const Napi::CallbackInfo& call) {
  return Napi::Number::New(call.Env(), static_cast<double>(descriptorLimit()));
}

Napi::Value newSocketPair(const Napi::CallbackInfo& call) {
  auto ends = Napi::Array::New(call.Env());
  for (const int end : socketPair(intOf(call[0]))) ends[ends.Length()] = end;
  return ends;
}

void endSocket(const Napi::CallbackInfo& call) { closeSocket(intOf(call[0])); }

// A worker that is terminated runs no JavaScript, and nothing reaps its children afterwards.
Napi::Value endWithThread(const Napi::CallbackInfo& call) {
  auto hook = call.Env().AddCleanupHook([pid = intOf(call[0]), socket = intOf(call[1])] {
    closeSocket(socket);
    if (pid > 0) endChild(pid);
  });
  return Napi::Function::New(call.Env(), [hook](const Napi::CallbackInfo& undo) mutable { hook.Remove(undo.Env()); });
}

void askForStop(const Napi::CallbackInfo& call) { requestStop(utf8Of(call[0]), utf8Of(call[1])); }

void watch(const Napi::CallbackInfo& /*call*/) { watchChildren(); }

Napi::Value fatalSignal(const Napi::CallbackInfo& call) { return Napi::Number::New(call.Env(), fatalRealTimeSignal()); }

void die(const Napi::CallbackInfo& call) { dieOf(intOf(call[0])); }

Napi::Value newSentinel(const Napi::CallbackInfo& call) {
  std::vector<std::string> cleanup;
  for (size_t i = 0; i < call.Length(); i++) cleanup.push_back(utf8Of(call[i]));
  const Sentinel sentinel = startSentinel(std::move(cleanup));
  if (sentinel.pid < 0) return call.Env().Undefined();
  auto started = Napi::Object::New(call.Env());
  started["pid"] = sentinel.pid;
  started["socket"] = sentinel.socket;
  return started;
}

void endSentinel(const Napi::CallbackInfo& call) { dismiss({intOf(call[0]), intOf(call[1])}); }

}  // namespace

void exportProcesses(Napi::Env env, Napi::Object exports) {
  exports["processTree"] = Napi::Function::New<tree>(env);
  exports["descriptorLimit"] = Napi::Function::New<mostDescriptors>(env);
  exports["socketPair"] = Napi::Function::New<newSocketPair>(env);
  exports["closeSocket"] = Napi::Function::New<endSocket>(env);
  exports["endWithThread"] = Napi::Function::New<endWithThread>(env);
  exports["requestStop"] = Napi::Function::New<askForStop>(env);
  exports["watchChildren"] = Napi::Function::New<watch>(env);
  exports["fatalRealTimeSignal"] = Napi::Function::New<fatalSignal>(env);
  exports["dieOf"] = Napi::Function::New<die>(env);
  exports["startSentinel"] = Napi::Function::New<newSentinel>(env);
  exports["dismissSentinel"] = Napi::Function::New<endSentinel>(env);
}

}  // namespace tensordump::binding
