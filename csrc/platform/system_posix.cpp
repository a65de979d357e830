#ifndef _WIN32
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <ctime>
#include <memory>
#include <vector>

#include "platform/system.h"

#ifdef __APPLE__
#include <sys/sysctl.h>
#elif defined(_OPENMP)
#include <omp.h>
#endif

namespace rnnfast {

void* allocate_aligned(std::size_t bytes) {
  void* data = nullptr;
  return posix_memalign(&data, kLineBytes, bytes) == 0 ? data : nullptr;
}

void free_aligned(void* data) { std::free(data); }

void* map_pages(std::size_t bytes) {
  std::size_t space = bytes + kHugePage;
  void* mapped = mmap(nullptr, space, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
  if (mapped == MAP_FAILED) return nullptr;
  void* data = mapped;
  std::align(kHugePage, bytes, data, space);
  if (data != mapped) munmap(mapped, bytes + kHugePage - space);
  munmap(static_cast<char*>(data) + bytes, space - bytes);
#ifdef MADV_HUGEPAGE
  madvise(data, bytes, MADV_HUGEPAGE);
#endif
  return data;
}

void unmap_pages(void* data, std::size_t bytes) { munmap(data, bytes); }

void at_fork(void (*before)(), void (*in_parent)(), void (*in_child)()) noexcept {
  pthread_atfork(before, in_parent, in_child);
}

std::chrono::nanoseconds thread_time() {
  timespec used{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
  return std::chrono::seconds(used.tv_sec) + std::chrono::nanoseconds(used.tv_nsec);
}

#ifdef __APPLE__
namespace {

// Returns 0 if there is no such value. One of 32 bits fills the result's low half.
Index system_value(const char* name) {
  std::int64_t value = 0;
  std::size_t size = sizeof(value);
  return sysctlbyname(name, &value, &size, nullptr, 0) == 0 ? value : 0;
}

}  // namespace

// Performance level 0 is the fastest kind of core, and several of them share an L2 cache.
Index reported_l2_bytes() {
  const Index sharers = system_value("hw.perflevel0.cpusperl2");
  const Index threads_per_core = std::max<Index>(
      system_value("hw.logicalcpu") / std::max<Index>(system_value("hw.physicalcpu"), 1), 1);
  return sharers > 0 ? system_value("hw.perflevel0.l2cachesize") * threads_per_core / sharers
                     : system_value("hw.l2cachesize");
}

Index physical_memory_bytes() { return system_value("hw.memsize"); }

Machine count_cores() {
  const Index cores = std::max<Index>(system_value("hw.physicalcpu"), 1);
  const Index fastest = system_value("hw.perflevel0.physicalcpu");
  return {std::max(system_value("hw.logicalcpu"), cores), cores, fastest > 0 ? fastest : cores,
          cores};
}

void unbind_thread() {}

Index usable_processors() {
  const Index fastest = system_value("hw.perflevel0.logicalcpu");
  return fastest > 0 ? fastest : sysconf(_SC_NPROCESSORS_ONLN);
}
#else
Index reported_l2_bytes() {
#ifdef _SC_LEVEL2_CACHE_SIZE
  return sysconf(_SC_LEVEL2_CACHE_SIZE);
#else
  return 0;
#endif
}

Index physical_memory_bytes() { return sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE); }

namespace {

// The result is empty unless OpenMP binds its threads.
cpu_set_t openmp_places() {
  cpu_set_t places;
  CPU_ZERO(&places);
#ifdef _OPENMP
  for (int place = 0; place < omp_get_num_places(); ++place) {
    std::vector<int> ids(omp_get_place_num_procs(place));
    omp_get_place_proc_ids(place, ids.data());
    for (const int id : ids) CPU_SET(id, &places);
  }
#endif
  return places;
}

}  // namespace

void unbind_thread() {
  const cpu_set_t places = openmp_places();
  if (CPU_COUNT(&places) > 0) sched_setaffinity(0, sizeof(places), &places);
}

Machine count_cores() {
  cpu_set_t allowed = openmp_places();
  const bool has_mask =
      CPU_COUNT(&allowed) > 0 || sched_getaffinity(0, sizeof(allowed), &allowed) == 0;
  std::vector<Index> processors;
  const Index count = has_mask ? CPU_SETSIZE : sysconf(_SC_NPROCESSORS_ONLN);
  for (Index id = 0; id < count; ++id) {
    if (!has_mask || CPU_ISSET(id, &allowed)) processors.push_back(id);
  }
  return read_linux_cores(processors);
}

Index usable_processors() { return machine().processors; }
#endif

}  // namespace rnnfast
#endif
