#pragma once

#include "nybble/classifier.h"      // IWYU pragma: export
#include "nybble/decoder.h"         // IWYU pragma: export
#include "nybble/dtype.h"           // IWYU pragma: export
#include "nybble/embedder.h"        // IWYU pragma: export
#include "nybble/embeddings.h"      // IWYU pragma: export
#include "nybble/error.h"           // IWYU pragma: export
#include "nybble/generation.h"      // IWYU pragma: export
#include "nybble/image.h"           // IWYU pragma: export
#include "nybble/labels.h"          // IWYU pragma: export
#include "nybble/language_model.h"  // IWYU pragma: export
#include "nybble/model.h"           // IWYU pragma: export
#include "nybble/ops.h"             // IWYU pragma: export
#include "nybble/options.h"         // IWYU pragma: export
#include "nybble/preprocessor.h"    // IWYU pragma: export
#include "nybble/quantize.h"        // IWYU pragma: export
#include "nybble/reranker.h"        // IWYU pragma: export
#include "nybble/server.h"          // IWYU pragma: export
#include "nybble/server_options.h"  // IWYU pragma: export
#include "nybble/speech.h"          // IWYU pragma: export
#include "nybble/speech_model.h"    // IWYU pragma: export
#include "nybble/tensor.h"          // IWYU pragma: export
#include "nybble/tensor_info.h"     // IWYU pragma: export
#include "nybble/tokenizer.h"       // IWYU pragma: export
