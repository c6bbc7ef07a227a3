/* Fuzzes the messages of a distributed comparison. A part named "summary", "request" or "answer" is
 * a message body, to which a header and checksum are added. Any other part is a complete message.
 */
#include "harness.h"

#include "jobs/distributed/summary.h"

#include <string.h>

constexpr size_t MAX_MESSAGES = 6;

static nnpar_status encode_message(fuzz_case *c, const fuzz_part *part, np_message_kind kind,
                                   void **message, size_t *size)
{
    np_fingerprinted_graph model = {c->graph, np_compute_graph_fingerprint(c->graph)};
    np_serializer serializer = np_begin_writing_message(c->ctx, &model, kind);
    np_text_append(&serializer.written, part->data, part->size);
    return np_finish_writing_message(&serializer, message, size);
}

/* Replays the request on the same sample that proved the cause. */
static nnpar_status replay_request(fuzz_case *c, const void *request, size_t size)
{
    nnpar_sample sample = {sizeof sample, nullptr};
    nnpar_feed *feed;
    nnpar_comparison *proof = nullptr;
    void *response = nullptr;
    NP_TRY(nnpar_feed_new(c->ctx, c->graph, &feed));
    sample.feed = feed;
    nnpar_status status = nnpar_dump_open(c->ctx, FUZZ_DATA "/faulty.npz", nullptr, &sample.dump);
    status = status == NNPAR_OK ? nnpar_feed_fill_from_dump(c->ctx, feed, sample.dump) : status;
    status =
        status == NNPAR_OK ? nnpar_compare(c->ctx, feed, sample.dump, nullptr, &proof) : status;
    if (status == NNPAR_OK) {
        status =
            nnpar_sample_replay(c->ctx, &sample, nullptr, proof, request, size, &response, &size);
    }
    nnpar_memory_free(response);
    nnpar_comparison_free(proof);
    nnpar_dump_free(sample.dump);
    nnpar_feed_free(feed);
    return status;
}

static nnpar_status deliver_message(fuzz_case *c, nnpar_merger *merger, const fuzz_part *part)
{
    static const char *const kinds[] = {"summary", "request", "answer"};
    size_t kind = 0;
    while (kind < NP_COUNT(kinds) && strcmp(part->name, kinds[kind]) != 0) {
        kind++;
    }
    if (kind == NP_COUNT(kinds)) {
        return nnpar_merger_add(c->ctx, merger, part->data, part->size);
    }
    void *message;
    size_t size;
    NP_TRY(encode_message(c, part, (np_message_kind)kind, &message, &size));
    nnpar_status status = kind == NP_MESSAGE_REQUEST
                              ? replay_request(c, message, size)
                              : nnpar_merger_add(c->ctx, merger, message, size);
    nnpar_memory_free(message);
    return status;
}

/* Finishes one merge round, and responds to all its replay requests with confirmed or all with
 * refuted. */
static nnpar_status finish_merge_round(fuzz_case *c, nnpar_merger *merger,
                                       nnpar_comparison **result)
{
    NP_TRY(nnpar_merger_finish(c->ctx, merger, result));
    for (size_t i = 0; !*result && nnpar_merger_request(merger, i); i++) {
        const nnpar_replay_request *request = nnpar_merger_request(merger, i);
        np_fingerprinted_graph model = {c->graph, np_compute_graph_fingerprint(c->graph)};
        np_response response = {i, .is_confirmed = c->size % 2 == 0};
        memcpy(&response.checksum,
               (const char *)request->message + request->message_size - sizeof response.checksum,
               sizeof response.checksum);
        np_serializer serializer = np_begin_writing_message(c->ctx, &model, NP_MESSAGE_RESPONSE);
        np_serialize_response(&serializer, &response);
        void *message;
        size_t size;
        NP_TRY(np_finish_writing_message(&serializer, &message, &size));
        nnpar_status status = nnpar_merger_add(c->ctx, merger, message, size);
        nnpar_memory_free(message);
        NP_TRY(status);
    }
    return NNPAR_OK;
}

nnpar_status fuzz_messages(fuzz_case *c)
{
    nnpar_merger *merger;
    NP_TRY(nnpar_merger_new(c->ctx, c->graph, &merger));
    nnpar_status status = NNPAR_OK;
    fuzz_part part;
    size_t offset = 0;
    for (size_t i = 0;
         status == NNPAR_OK && i < MAX_MESSAGES && fuzz_read_next_part(c, &offset, &part); i++) {
        status = deliver_message(c, merger, &part);
    }
    nnpar_comparison *result = nullptr;
    while (status == NNPAR_OK && !result) {
        status = finish_merge_round(c, merger, &result);
    }
    if (result) {
        fuzz_report_comparison(c, result);
    }
    nnpar_comparison_free(result);
    nnpar_merger_free(merger);
    return status;
}
