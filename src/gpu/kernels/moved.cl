// The operands of a kernel that only moves elements. They are raw bits of the type ELEMENT, unless they go from one
// float storage X to another, Y.
#include "storage.cl"

#ifdef ELEMENT
#define MOVED_INPUT GLOBAL const ELEMENT*
#define MOVED_OUTPUT GLOBAL ELEMENT*
#define load_moved(x, i) (x)[i]
#define store_moved(y, i, value) (y)[i] = (value)
typedef ELEMENT Moved;
#else
#define MOVED_INPUT INPUT(X)
#define MOVED_OUTPUT OUTPUT(Y)
#define load_moved(x, i) load(X, x, i)
#define store_moved(y, i, value) store(Y, y, i, value)
typedef float Moved;
#endif
