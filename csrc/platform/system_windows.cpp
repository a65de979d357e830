#ifdef _WIN32
#ifndef NOMINMAX
#define NOMINMAX
#endif
#include <malloc.h>
#include <windows.h>

#include <algorithm>
#include <array>
#include <bit>
#include <map>
#include <vector>

#include "platform/system.h"

namespace rnnfast {
namespace {

using Description = SYSTEM_LOGICAL_PROCESSOR_INFORMATION_EX;

// Calls `visit` with the description of each core, or of each cache. Their sizes vary.
template <class Visit>
void for_each(LOGICAL_PROCESSOR_RELATIONSHIP kind, const Visit& visit) {
  DWORD bytes = 0;
  GetLogicalProcessorInformationEx(kind, nullptr, &bytes);
  std::vector<Description> buffer(bytes / sizeof(Description) + 1);
  if (GetLogicalProcessorInformationEx(kind, buffer.data(), &bytes) == 0) return;
  for (DWORD offset = 0; offset < bytes;) {
    const auto& item =
        *reinterpret_cast<const Description*>(reinterpret_cast<char*>(buffer.data()) + offset);
    visit(item);
    offset += item.Size;
  }
}

// Returns the processors of each core of the fastest kind. A higher class is a faster core.
std::vector<GROUP_AFFINITY> fastest_cores() {
  std::map<int, std::vector<GROUP_AFFINITY>> by_class;
  for_each(RelationProcessorCore, [&](const Description& core) {
    by_class[core.Processor.EfficiencyClass].push_back(core.Processor.GroupMask[0]);
  });
  return by_class.empty() ? std::vector<GROUP_AFFINITY>() : by_class.rbegin()->second;
}

}  // namespace

void* allocate_aligned(std::size_t bytes) { return _aligned_malloc(bytes, kLineBytes); }

void free_aligned(void* data) { _aligned_free(data); }

// Large pages need a privilege that users do not have.
void* map_pages(std::size_t bytes) {
  return VirtualAlloc(nullptr, bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
}

void unmap_pages(void* data, std::size_t /*bytes*/) { VirtualFree(data, 0, MEM_RELEASE); }

void at_fork(void (* /*before*/)(), void (* /*in_parent*/)(), void (* /*in_child*/)()) noexcept {}

Index reported_l2_bytes() {
  const std::vector<GROUP_AFFINITY> cores = fastest_cores();
  Index bytes = 0;
  for_each(RelationCache, [&](const Description& item) {
    const GROUP_AFFINITY& served = item.Cache.GroupMask;
    const Index sharers = std::ranges::count_if(cores, [&](const GROUP_AFFINITY& core) {
      return core.Group == served.Group && (core.Mask & served.Mask) != 0;
    });
    if (item.Cache.Level == 2 && sharers > 0) bytes = item.Cache.CacheSize / sharers;
  });
  return bytes;
}

Index physical_memory_bytes() {
  MEMORYSTATUSEX status{.dwLength = sizeof(status)};
  GlobalMemoryStatusEx(&status);
  return static_cast<Index>(status.ullTotalPhys);
}

Machine count_cores() {
  Index cores = 0;
  for_each(RelationProcessorCore, [&](const Description& /*core*/) { ++cores; });
  cores = std::max<Index>(cores, 1);
  return {std::max<Index>(GetActiveProcessorCount(ALL_PROCESSOR_GROUPS), cores), cores,
          std::max<Index>(std::ssize(fastest_cores()), 1), cores};
}

void unbind_thread() {}

std::chrono::nanoseconds thread_time() {
  std::array<FILETIME, 4> times{};  // of its start, of its end, in the kernel and in the program
  GetThreadTimes(GetCurrentThread(), &times[0], &times[1], &times[2], &times[3]);
  return std::chrono::nanoseconds(100) *
         (std::bit_cast<Index>(times[2]) + std::bit_cast<Index>(times[3]));
}

// A process starts in one group of at most 64 processors, so only one group is counted.
Index usable_processors() {
  DWORD_PTR allowed = 0;
  DWORD_PTR existing = 0;
  if (GetProcessAffinityMask(GetCurrentProcess(), &allowed, &existing) == 0 || allowed == 0)
    return std::min<Index>(machine().processors, 64);
  DWORD_PTR fastest = 0;
  for (const GROUP_AFFINITY& core : fastest_cores()) fastest |= core.Mask;
  return std::popcount((allowed & fastest) != 0 ? allowed & fastest : allowed);
}

}  // namespace rnnfast
#endif
