// A thread-safe cache of one value for each GPU, made on first use.
#pragma once

#include <map>
#include <mutex>

namespace rnnfast::gpu {

template <class Value>
class PerDevice {
 public:
  template <class Make>
  Value get(int device, const Make& make) {
    const std::scoped_lock lock(mutex_);
    const auto found = values_.find(device);
    return found != values_.end() ? found->second : values_.emplace(device, make()).first->second;
  }

 private:
  std::mutex mutex_;
  std::map<int, Value> values_;
};

}  // namespace rnnfast::gpu
