#pragma once

#include <vector>

#include "collector/config.h"
#include "collector/tensor.h"
#include "kernels/kernels.h"

namespace tensordump {

// Computes statistics on the calling thread, once for all the tensors that share an identity.
class Scanner {
 public:
  Stats statisticsOf(const Tensor& tensor) {
    if (tensor.identity == 0) return scan(tensor);
    known_.resize(kKnownEntries);
    Known& known = known_[tensor.identity % kKnownEntries];
    if (known.identity != tensor.identity || known.dtype != tensor.dtype) {
      known = {tensor.identity, tensor.dtype, scan(tensor)};
    }
    return known.stats;
  }

 private:
  static constexpr size_t kKnownEntries = 4096;

  struct Known {
    uint64_t identity = 0;
    Dtype dtype{};
    Stats stats;
  };

  Stats scan(const Tensor& tensor) {
    if (tensor.isRowMajor()) return kernels::statistics(tensor.dtype, {tensor.origin, tensor.bytes()});
    gathered_.resize(256 * KiB);
    const kernels::StridedView view{tensor.origin, elementBytes(tensor.dtype), tensor.shape, tensor.strides};
    return kernels::statistics(tensor.dtype, view, gathered_);
  }

  std::vector<Known> known_;  // by the low bits of the identity
  std::vector<std::byte> gathered_;
};

}  // namespace tensordump
