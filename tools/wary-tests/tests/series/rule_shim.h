/* The little of the kernel's headers that rule.c and pool.c use. */
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

typedef uint8_t u8;
typedef uint16_t u16;
typedef uint32_t u32;
typedef uint64_t u64;
typedef int raw_spinlock_t;
struct callback_head { void *next; };

#define U64_MAX UINT64_MAX
#define __read_mostly
#define EXPORT_SYMBOL_IF_KUNIT(name)
#define READ_ONCE(x) (x)
#define WRITE_ONCE(x, value) ((x) = (value))
#define min(a, b) ((a) < (b) ? (a) : (b))
#define max(a, b) ((a) > (b) ? (a) : (b))
#define min_t(type, a, b) min((type)(a), (type)(b))
#define clamp_t(type, x, low, high) min_t(type, max((type)(x), (type)(low)), high)
#define div_u64(a, b) ((u64)(a) / (u32)(b))
#define div64_u64(a, b) ((u64)(a) / (u64)(b))
