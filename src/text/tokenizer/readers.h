// Each of these fills an empty Pipeline from one kind of file. Errors name the file.
#pragma once

#include "formats/gguf.h"
#include "formats/model_source.h"
#include "text/tokenizer/pipeline.h"
#include "text/tokenizer/tokenizer_config.h"

namespace nybble::text {

void read_gguf_vocabulary(const Gguf& gguf, Pipeline& pipeline);
// Of the keys tokenizer.ggml.* that this did not read, refuses those that may change the tokens.
void refuse_unread_vocabulary_keys(const Gguf& gguf);

void read_tokenizer_json(const Blob& file, const TokenizerConfig& config, Pipeline& pipeline);

// SentencePiece's tokenizer.model.
void read_sentencepiece_model(const Blob& file, const TokenizerConfig& config, Pipeline& pipeline);

// Byte-level BPE as vocab.json and merges.txt. This and the next give `config` the defaults of the tokenizer's class.
void read_vocab_and_merges(const Blob& vocab, const Blob& merges, TokenizerConfig& config, Pipeline& pipeline);

// WordPiece as vocab.txt.
void read_word_list(const Blob& file, TokenizerConfig& config, Pipeline& pipeline);

}  // namespace nybble::text
