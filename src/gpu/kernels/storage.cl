// Float tensors, however they are stored. An operand's constant, such as X, is f32, f16, bf16 or image. Indices count
// elements; those of the functions that take four are multiples of 4.

#define PASTE_NOW(a, b) a##b
#define PASTE(a, b) PASTE_NOW(a, b)

#define INPUT(storage) PASTE(INPUT_, storage)
#define INPUT_f32 GLOBAL const float*
#define INPUT_f16 GLOBAL const Half*
#define INPUT_bf16 GLOBAL const ushort*
#define INPUT_image FLOAT_IMAGE

// How to hand an input that may be an image to a function. A kernel has at most one such input.
#define PASS(storage, p) PASTE(PASS_, storage)(p)
#define PASS_f32(p) p
#define PASS_f16(p) p
#define PASS_image(p) pass_float_image(p)

#define OUTPUT(storage) PASTE(OUTPUT_, storage)
#define OUTPUT_f32 GLOBAL float*
#define OUTPUT_f16 GLOBAL Half*
#define OUTPUT_bf16 GLOBAL ushort*

// An image has only load4.
#define load(storage, p, i) PASTE(load_, storage)(p, i)
#define load4(storage, p, i) PASTE(load4_, storage)(p, i)
#define store(storage, p, i, value) PASTE(store_, storage)(p, i, value)
#define store4(storage, p, i, value) PASTE(store4_, storage)(p, i, value)

// From any index. Only the first `count`, at least 1, are read or written, and the others read as 0.
#define load_some(storage, p, i, count)                                            \
  make_float4(load(storage, p, i), (count) > 1 ? load(storage, p, (i) + 1) : 0.0f, \
              (count) > 2 ? load(storage, p, (i) + 2) : 0.0f, (count) > 3 ? load(storage, p, (i) + 3) : 0.0f)
#define store_some(storage, p, i, count, value)             \
  do {                                                      \
    store(storage, p, i, (value).x);                        \
    if ((count) > 1) store(storage, p, (i) + 1, (value).y); \
    if ((count) > 2) store(storage, p, (i) + 2, (value).z); \
    if ((count) > 3) store(storage, p, (i) + 3, (value).w); \
  } while (0)

FUNCTION float4 splat4(float value) { return make_float4(value, value, value, value); }
FUNCTION float sum_of(float4 v) { return (v.x + v.y) + (v.z + v.w); }
FUNCTION float member_of(float4 v, int i) { return i < 2 ? (i == 0 ? v.x : v.y) : (i == 2 ? v.z : v.w); }

FUNCTION float load_f32(INPUT_f32 p, int i) { return p[i]; }
FUNCTION float4 load4_f32(INPUT_f32 p, int i) { return *(GLOBAL const float4*)(p + i); }
FUNCTION void store_f32(OUTPUT_f32 p, int i, float value) { p[i] = value; }
FUNCTION void store4_f32(OUTPUT_f32 p, int i, float4 value) { *(GLOBAL float4*)(p + i) = value; }

FUNCTION float load_bf16(INPUT_bf16 p, int i) { return float_of_bits((uint)p[i] << 16); }
FUNCTION float4 load4_bf16(INPUT_bf16 p, int i) {
  const uint64 bits = *(GLOBAL const uint64*)(p + i);
  const uint low = (uint)bits;
  const uint high = (uint)(bits >> 32);
  return float4_of_bits(make_uint4(low << 16, low & 0xffff0000u, high << 16, high & 0xffff0000u));
}

FUNCTION uint bf16_bits(float value) {
  const uint bits = bits_of_float(value);
  return isnan(value) ? bits >> 16 | 0x40u : (bits + 0x7fffu + (bits >> 16 & 1u)) >> 16;
}
FUNCTION void store_bf16(OUTPUT_bf16 p, int i, float value) { p[i] = (ushort)bf16_bits(value); }
FUNCTION void store4_bf16(OUTPUT_bf16 p, int i, float4 v) {
  const uint low = bf16_bits(v.x) | bf16_bits(v.y) << 16;
  *(GLOBAL uint64*)(p + i) = low | (uint64)(bf16_bits(v.z) | bf16_bits(v.w) << 16) << 32;
}

#define load4_image(image, i) load_texel(image, (i) >> 2)

// With RAGGED, a row is not a whole number of fours, and `count` is what is left of it.
#if RAGGED
#define load_in_row(storage, p, i, count) load_some(storage, p, i, count)
#define store_in_row(storage, p, i, count, value) store_some(storage, p, i, count, value)
#else
#define load_in_row(storage, p, i, count) load4(storage, p, i)
#define store_in_row(storage, p, i, count, value) store4(storage, p, i, value)
#endif

// The first `count` members, at least 1, and `fill` for the others.
FUNCTION float4 first_members(float4 v, int count, float fill) {
  return make_float4(v.x, count > 1 ? v.y : fill, count > 2 ? v.z : fill, count > 3 ? v.w : fill);
}

FUNCTION float largest_of(float4 v) { return fmax(fmax(v.x, v.y), fmax(v.z, v.w)); }
FUNCTION float largest_size_of(float4 v) { return fmax(fmax(fabs(v.x), fabs(v.y)), fmax(fabs(v.z), fabs(v.w))); }

// The power of two that divides `largest` to the top of fp16's range. At its least, it and its inverse are still
// normal.
FUNCTION float half_range_scale(float largest) {
  return float_of_bits((max(bits_of_float(largest) >> 23, 15u) - 14u) << 23);
}
FUNCTION float inverse_of_power(float power) { return float_of_bits((254u << 23) - bits_of_float(power)); }

FUNCTION float4 exp4(float4 v) { return make_float4(exp(v.x), exp(v.y), exp(v.z), exp(v.w)); }
