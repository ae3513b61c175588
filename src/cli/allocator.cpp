// Simplifying makes and drops millions of small objects, which takes a quarter of its time in glibc's allocator. So the
// command uses mimalloc. The library leaves that choice to its program, and AddressSanitizer needs its own allocator.
#include <mimalloc.h>

#include <new>

#if !defined(__SANITIZE_ADDRESS__)

// mimalloc's own operators abort where these must throw.
void* operator new(size_t size) {
  if (void* memory = mi_malloc(size)) return memory;
  throw std::bad_alloc();
}

void operator delete(void* memory) noexcept { mi_free(memory); }
void operator delete(void* memory, size_t /*size*/) noexcept { mi_free(memory); }

#endif
