#pragma once

#include <napi.h>

#include <cstddef>
#include <span>

namespace tensordump::binding {

// The memory of any ArrayBufferView. The call for buffers takes them all and counts in bytes, whereas the one for typed
// arrays has no name for a Float16Array.
template <class T = std::byte>
std::span<T> viewed(const Napi::Value& view) {
  void* data = nullptr;
  size_t bytes = 0;
  if (napi_get_buffer_info(view.Env(), view, &data, &bytes) != napi_ok) throw Napi::Error::New(view.Env());
  return {static_cast<T*>(data), bytes / sizeof(T)};
}

}  // namespace tensordump::binding
