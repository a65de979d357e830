#include "machine.h"

#include <utility>

namespace emulator {

int Machine::device_of(const void* address, std::size_t bytes) const {
  const auto* const start = static_cast<const std::byte*>(address);
  const auto after = regions.upper_bound(start);
  if (after == regions.begin()) return -1;
  const auto& [base, region] = *std::prev(after);
  return start + bytes <= base + region.bytes ? region.device : -1;
}

void Machine::submit(cudaStream_t stream, std::function<void()> work) {
  controls.streams_used |= std::int64_t{1} << reinterpret_cast<std::uintptr_t>(stream);
  if (stream == nullptr) {
    waiting.push_back(std::move(work));
  } else {
    work();
  }
}

void Machine::finish() {
  for (const auto& work : std::exchange(waiting, {})) work();
}

// The machine is never destroyed, because Python frees arrays while it exits.
Machine& machine() {
  static auto* const only = new Machine;
  return *only;
}

int& current_device() {
  thread_local int device = -1;
  return device;
}

EMULATOR_EXPORT Controls* emulator_controls() { return &machine().controls; }

EMULATOR_EXPORT int emulator_current_device() { return current_device(); }

// Registers memory of the tests' CuPy or torch stand-ins as GPU memory. Zero bytes unregisters it.
EMULATOR_EXPORT void emulator_adopt(const std::byte* address, std::size_t bytes, int device) {
  const std::scoped_lock lock(machine().mutex);
  machine().regions.erase(address);
  if (bytes > 0) machine().regions[address] = {bytes, device};
}

}  // namespace emulator
