// Preloaded into a process, counts its calls to glibc's allocator, and the locks that it takes.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <stdatomic.h>
#include <stddef.h>

void* __libc_malloc(size_t size);
void* __libc_calloc(size_t count, size_t size);
void* __libc_realloc(void* data, size_t size);
void* __libc_memalign(size_t alignment, size_t size);

static atomic_int calls;

static void* counted(void* data) {
  ++calls;
  return data;
}

int allocations(void) { return calls; }

void* malloc(size_t size) { return counted(__libc_malloc(size)); }
void* calloc(size_t count, size_t size) { return counted(__libc_calloc(count, size)); }
void* realloc(void* data, size_t size) { return counted(__libc_realloc(data, size)); }
void* memalign(size_t alignment, size_t size) { return counted(__libc_memalign(alignment, size)); }
void* aligned_alloc(size_t alignment, size_t size) { return memalign(alignment, size); }

int posix_memalign(void** data, size_t alignment, size_t size) {
  *data = memalign(alignment, size);
  return *data == NULL ? ENOMEM : 0;
}

static atomic_int locks_taken;

int locks(void) { return locks_taken; }

static int take_lock(const char* name, int (**next)(void*), void* lock) {
  ++locks_taken;
  if (*next == NULL) *next = (int (*)(void*))dlsym(RTLD_NEXT, name);
  // Python loads the C++ library privately, where RTLD_NEXT does not look.
  if (*next == NULL) *next = (int (*)(void*))dlsym(dlopen("libstdc++.so.6", RTLD_LAZY), name);
  return (*next)(lock);
}

int pthread_mutex_lock(void* mutex) {
  static int (*next)(void*);
  return take_lock("pthread_mutex_lock", &next, mutex);
}

// C++ calls this on the first use of a function's static variable.
int __cxa_guard_acquire(void* guard) {
  static int (*next)(void*);
  return take_lock("__cxa_guard_acquire", &next, guard);
}
