// An input x of any type. It holds floats in the storage X if that is defined, and else integers of the type ELEMENT.
#include "storage.cl"

#ifdef X
#define NUMBERS INPUT(X)
#define load_number(x, i) load(X, x, i)
typedef float Number;
#else
#define NUMBERS GLOBAL const ELEMENT*
#define load_number(x, i) (IS_BOOLEAN ? (ELEMENT)((x)[i] != 0) : (x)[i])
typedef ELEMENT Number;
#endif
