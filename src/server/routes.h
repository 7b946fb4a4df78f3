#pragma once

#include "server/api_request.h"

namespace nybble::server {

void answer_chat_completions(const RequestPointer& request, const Field& body);
void answer_completions(const RequestPointer& request, const Field& body);
void answer_responses(const RequestPointer& request, const Field& body);
void answer_messages(const RequestPointer& request, const Field& body);
void count_message_tokens(const RequestPointer& request, const Field& body);
void answer_embeddings(const RequestPointer& request, const Field& body);
void answer_rerank(const RequestPointer& request, const Field& body);
void answer_transcriptions(const RequestPointer& request, const Field& body);
void answer_translations(const RequestPointer& request, const Field& body);

}  // namespace nybble::server
