// Stands in for bcryptprimitives.dll, which Wine 8.0 lacks and packages in Rust import.
#include <cstddef>

extern "C" unsigned char SystemFunction036(void* buffer, unsigned long size);  // RtlGenRandom

extern "C" __declspec(dllexport) int ProcessPrng(void* buffer, std::size_t size) {
  return SystemFunction036(buffer, static_cast<unsigned long>(size));
}
