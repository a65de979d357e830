#include "fiber.h"

#include <algorithm>

namespace emulator {
namespace {

// A suspended fiber is identified by its stack pointer, above which lie its callee-saved registers.
#ifdef __x86_64__
constexpr int kWords = 8;
constexpr int kReturnAddress = 6;
asm(R"(
  .pushsection .text
  .globl switch_fiber
  .hidden switch_fiber
switch_fiber:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  ret
  .popsection
)");
#elif defined(__aarch64__)
constexpr int kWords = 20;
constexpr int kReturnAddress = 11;
asm(R"(
  .pushsection .text
  .p2align 2
  .globl switch_fiber
  .hidden switch_fiber
switch_fiber:
  sub sp, sp, #160
  stp x19, x20, [sp, #0];  stp x21, x22, [sp, #16]; stp x23, x24, [sp, #32]
  stp x25, x26, [sp, #48]; stp x27, x28, [sp, #64]; stp x29, x30, [sp, #80]
  stp d8, d9, [sp, #96]; stp d10, d11, [sp, #112]; stp d12, d13, [sp, #128]; stp d14, d15, [sp, #144]
  mov x2, sp
  str x2, [x0]
  mov sp, x1
  ldp x19, x20, [sp, #0];  ldp x21, x22, [sp, #16]; ldp x23, x24, [sp, #32]
  ldp x25, x26, [sp, #48]; ldp x27, x28, [sp, #64]; ldp x29, x30, [sp, #80]
  ldp d8, d9, [sp, #96]; ldp d10, d11, [sp, #112]; ldp d12, d13, [sp, #128]; ldp d14, d15, [sp, #144]
  add sp, sp, #160
  ret
  .popsection
)");
#else
#error "the emulator runs on x86-64 and ARM64"
#endif

}  // namespace

void* new_fiber(std::byte* stack_top, void (*entry)()) {
  void** const stack_pointer = reinterpret_cast<void**>(stack_top) - kWords;
  std::fill_n(stack_pointer, kWords, nullptr);
  stack_pointer[kReturnAddress] = reinterpret_cast<void*>(entry);
  return static_cast<void*>(stack_pointer);
}

}  // namespace emulator
