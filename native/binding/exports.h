#pragma once

#include <napi.h>

namespace tensordump::binding {

// Each adds one group of functions to the addon. Arguments are validated in TypeScript and trusted here.
void exportCollector(Napi::Env env, Napi::Object exports);
void exportKernels(Napi::Env env, Napi::Object exports);
void exportLayout(Napi::Env env, Napi::Object exports);
void exportProcesses(Napi::Env env, Napi::Object exports);
void exportStorage(Napi::Env env, Napi::Object exports);
void exportCompare(Napi::Env env, Napi::Object exports);

}  // namespace tensordump::binding
