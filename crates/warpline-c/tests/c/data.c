// Owned, borrowed and adopted data, its parts, and moving it.

#include "test.h"

static void a_copy_leaves_out_the_gaps_and_is_independent_of_its_source(void) {
    int source[] = {1, 2, -1, 3, 4}, back[6] = {0};
    warpline_data x;
    OK(warpline_data_copy(rt, WARPLINE_REGION(source, 2, 2, 3), &x));
    source[0] = 100;
    OK(add(x, 10));
    OK(warpline_data_read(x, WARPLINE_REGION(back, 2, 2, 4)));
    EXPECT(!memcmp(back, (int[]){11, 12, 0, 0, 13, 14}, sizeof back));
    OK(warpline_data_release(x));
}

static void tiles_and_their_whole_see_each_others_results(void) {
    warpline_data whole, tiles[4], corner;
    int back[9];
    OK(warpline_data_zeros(rt, sizeof(int), 3, 3, &whole));
    FAILS(warpline_data_tiles(whole, 2, 2, tiles, 3), WARPLINE_INVALID, "room for 3 tiles, and there are 4");
    FAILS(warpline_data_tiles(whole, 0, 2, tiles, 4), WARPLINE_INVALID, "at least 1");
    FAILS(warpline_data_part(whole, 2, SIZE_MAX, 0, 1, &corner), WARPLINE_INVALID, "not within 0..3");
    OK(warpline_data_tiles(whole, 2, 2, tiles, 4));
    for (int i = 0; i < 4; i++) OK(add(tiles[i], i)), OK(warpline_data_release(tiles[i]));
    OK(warpline_data_part(whole, 1, 2, 1, 2, &corner));
    OK(add(corner, 10));
    OK(warpline_data_read(whole, WARPLINE_REGION(back, 3, 3, 3)));
    EXPECT(!memcmp(back, (int[]){0, 0, 1, 0, 10, 11, 2, 12, 13}, sizeof back));
    OK(warpline_data_release(whole)), OK(warpline_data_release(corner));
}

static void a_refused_write_loses_nothing(void) {
    int one = 1, two[2] = {0};
    warpline_data x = zeros(1);
    OK(warpline_data_write(x, WARPLINE_VECTOR(&one, 1)));
    OK(add(x, 4));
    FAILS(warpline_data_write(x, WARPLINE_VECTOR(two, 2)), WARPLINE_INVALID, "1 x 1 elements of 4 bytes");
    FAILS(warpline_data_write(x, WARPLINE_VECTOR((int *)NULL, 1)), WARPLINE_INVALID, "null");
    FAILS(warpline_data_read(x, WARPLINE_VECTOR((short *)two, 1)), WARPLINE_INVALID, "2 bytes");
    EXPECT(value_of(x) == 5);
    OK(warpline_data_release(x));
}

static void impossible_memory_is_refused_and_empty_memory_is_not(void) {
    int some[4];
    warpline_data x;
    FAILS(warpline_data_zeros(rt, 0, 1, 1, &x), WARPLINE_INVALID, "size of an element");
    FAILS(warpline_data_zeros(rt, 8, SIZE_MAX / 2, 3, &x), WARPLINE_INVALID, "more than an address");
    FAILS(warpline_data_copy(rt, WARPLINE_REGION(some, 2, 2, 1), &x), WARPLINE_INVALID, "pitch");
    FAILS(warpline_data_borrow(rt, WARPLINE_REGION(some, 2, 2, SIZE_MAX), true, &x), WARPLINE_INVALID, "address");
    FAILS(warpline_data_adopt(rt, WARPLINE_VECTOR(some, 4), NULL, &x), WARPLINE_INVALID, "not in the memory of any");
    EXPECT(x.id == 0);
    OK(warpline_data_borrow(rt, WARPLINE_VECTOR((int *)NULL, 0), true, &x));
    OK(add(x, 1));
    OK(warpline_data_read(x, WARPLINE_VECTOR((int *)NULL, 0)));
    OK(warpline_data_release(x));
}

static void releasing_borrowed_data_brings_its_results_back_and_ends_its_parts(void) {
    int *values = calloc(4, sizeof *values);
    warpline_data x, half;
    OK(warpline_data_borrow(rt, WARPLINE_VECTOR(values, 4), true, &x));
    OK(warpline_data_part(x, 2, 2, 0, 1, &half));
    for (int i = 0; i < 100; i++) OK(add(x, 1)), OK(add(half, 1));
    OK(warpline_data_release(x));
    EXPECT(!memcmp(values, (int[]){100, 100, 200, 200}, 4 * sizeof *values));
    free(values);
    FAILS(add(half, 1), WARPLINE_INVALID, "given back");
    FAILS(warpline_upload(rt, &half, 1, place), WARPLINE_INVALID, "given back");
    OK(warpline_data_release(half));
}

static int release_in_body(void *x, const warpline_view *views) {
    FAILS(warpline_data_release(*(warpline_data *)x), WARPLINE_NOT_ALLOWED, "cannot wait");
    return 0;
}

static void borrowed_memory_stays_lent_where_it_cannot_be_waited_for(void) {
    const int value = 7;
    warpline_data x;
    OK(warpline_data_borrow(rt, WARPLINE_VECTOR(&value, 1), false, &x));
    FAILS(add(x, 1), WARPLINE_INVALID, "reading only");
    OK(on_cpu(x, WARPLINE_READ, release_in_body, &x));
    OK(warpline_wait(rt));
    EXPECT(value_of(x) == 7);
    OK(warpline_data_release(x));
}

static void releasing_poisoned_borrowed_data_reports_the_failure(void) {
    int value = 7;
    warpline_data x;
    OK(warpline_data_borrow(rt, WARPLINE_VECTOR(&value, 1), true, &x));
    OK(on_cpu(x, WARPLINE_UPDATE, refuse, "no"));
    FAILS(warpline_data_release(x), WARPLINE_TASK_FAILED, "task `mine` failed: no");
    FAILS(warpline_data_release(x), WARPLINE_BAD_HANDLE, "released");
}

static int add_one(void *x) { return add(*(warpline_data *)x, 1); }

static void adopted_memory_gets_the_results_of_any_place_once_no_graph_uses_it(void) {
    if (!HAS_DEVICE) return;
    int value = 1, thousand = 1000;
    void *theirs;
    warpline_buffer buffer;
    warpline_endpoint endpoint;
    warpline_data x;
    warpline_graph graph;
    OK(warpline_buffer_create(device, WARPLINE_DEVICE_MEMORY, sizeof value, &theirs, &buffer));
    OK(warpline_endpoint_create(device, &endpoint));
    OK(warpline_put(endpoint, theirs, &value, sizeof value));
    OK(warpline_data_adopt(rt, WARPLINE_VECTOR((int *)theirs, 1), NULL, &x));
    OK(warpline_graph_record(rt, add_one, &x, &graph));
    OK(warpline_graph_replay(graph, 10));
    OK(on_cpu(x, WARPLINE_UPDATE, add_on_cpu, &thousand));
    FAILS(warpline_data_release(x), WARPLINE_NOT_ALLOWED, "graph");
    OK(warpline_graph_release(graph));
    OK(warpline_data_release(x));
    OK(warpline_get(endpoint, &value, theirs, sizeof value));
    EXPECT(value == 1011);
    OK(warpline_endpoint_release(endpoint)), OK(warpline_buffer_release(buffer));
}

static void a_lease_takes_its_turn_between_tasks(void) {
    if (!HAS_DEVICE) return;
    warpline_data x = zeros(1);
    warpline_access access = {x, WARPLINE_UPDATE};
    warpline_view view;
    warpline_lease lease;
    warpline_endpoint endpoint;
    int value;
    OK(warpline_endpoint_create(device, &endpoint));
    OK(add(x, 3));
    // The endpoint's copies are not ordered with the lease's stream.
    OK(warpline_wait(rt));
    OK(warpline_lease_acquire(rt, &access, 1, device, NULL, &view, &lease));
    OK(add(x, 1));
    OK(warpline_get(endpoint, &value, view.data, sizeof value));
    EXPECT(value == 3 && view.rows == 1);
    value *= 10;
    OK(warpline_put(endpoint, view.data, &value, sizeof value));
    OK(warpline_lease_release(lease));
    EXPECT(value_of(x) == 31);
    OK(warpline_endpoint_release(endpoint)), OK(warpline_data_release(x));
}

static void many_arrays_of_any_length_go_up_in_few_copies(void) {
    enum { ARRAYS = 300 };
    static int values[ARRAYS][ARRAYS];
    warpline_view arrays[ARRAYS];
    warpline_data all[ARRAYS];
    warpline_collection collection;
    for (int i = 0; i < ARRAYS; i++) {
        for (int j = 0; j < i; j++) values[i][j] = 1000 * i + j;
        arrays[i] = WARPLINE_VECTOR(values[i], i % 7 ? i : 0);
    }
    OK(warpline_upload_arrays(rt, arrays, ARRAYS, WARPLINE_ANYWHERE, &collection));
    EXPECT(counter("copies") <= 2);
    FAILS(warpline_collection_get(collection, ARRAYS, all), WARPLINE_INVALID, "no vector 300");
    for (int i = 0; i < ARRAYS; i++) OK(warpline_collection_get(collection, i, &all[i])), OK(add(all[i], 1));
    OK(warpline_collection_release(collection));
    OK(warpline_download(rt, all, ARRAYS));
    uint64_t copies = counter("copies");
    for (int i = 0; i < ARRAYS; i++) {
        int back[ARRAYS];
        OK(warpline_data_read(all[i], WARPLINE_VECTOR(back, arrays[i].rows)));
        for (size_t j = 0; j < arrays[i].rows; j++) EXPECT(back[j] == values[i][j] + 1);
        OK(warpline_data_write(all[i], arrays[i]));
    }
    OK(warpline_upload(rt, all, ARRAYS, place));
    EXPECT(counter("copies") - copies <= 8 && HAS_DEVICE == (counter("copies") > copies));
    for (int i = 0; i < ARRAYS; i++) OK(warpline_data_release(all[i]));
    arrays[5] = WARPLINE_REGION(values[0], 2, 2, 3);
    FAILS(warpline_upload_arrays(rt, arrays, ARRAYS, place, &collection), WARPLINE_INVALID, "array 5");
}

// Byte `j` of vector `i` is `10 * i + j`. The context is their lengths.
static int read_numbered(void *context, size_t index, size_t offset, void *buffer, size_t bytes) {
    const size_t *lengths = context;
    if (!lengths) return warpline_fail("there is no source");
    for (size_t done = 0; done < bytes; done++) {
        while (offset == lengths[index]) index++, offset = 0;
        ((char *)buffer)[done] = (char)(10 * index + offset++);
    }
    return 0;
}

static void a_load_gets_each_vector_from_its_reader_or_keeps_nothing(void) {
    size_t lengths[] = {0, 2, 0, 3, 0}, huge[] = {SIZE_MAX, SIZE_MAX};
    char back[3];
    warpline_collection collection;
    warpline_data x;
    OK(warpline_load(rt, 1, lengths, 5, read_numbered, lengths, WARPLINE_ANYWHERE, &collection));
    OK(warpline_collection_get(collection, 3, &x));
    OK(warpline_data_read(x, WARPLINE_VECTOR(back, 3)));
    EXPECT(!memcmp(back, (char[]){30, 31, 32}, 3));
    OK(warpline_data_release(x)), OK(warpline_collection_release(collection));
    FAILS(warpline_load(rt, 1, lengths, 5, read_numbered, NULL, place, &collection), WARPLINE_TASK_FAILED, "no source");
    EXPECT(collection.id == 0);
    FAILS(warpline_load(rt, 1, lengths, 5, NULL, NULL, place, &collection), WARPLINE_INVALID, "null");
    FAILS(warpline_load(rt, 8, huge, 2, read_numbered, huge, place, &collection), WARPLINE_INVALID, "address");
}

int main(int argc, char **argv) {
    RUN(a_copy_leaves_out_the_gaps_and_is_independent_of_its_source);
    RUN(tiles_and_their_whole_see_each_others_results);
    RUN(a_refused_write_loses_nothing);
    RUN(impossible_memory_is_refused_and_empty_memory_is_not);
    RUN(releasing_borrowed_data_brings_its_results_back_and_ends_its_parts);
    RUN(borrowed_memory_stays_lent_where_it_cannot_be_waited_for);
    RUN(releasing_poisoned_borrowed_data_reports_the_failure);
    RUN(adopted_memory_gets_the_results_of_any_place_once_no_graph_uses_it);
    RUN(a_lease_takes_its_turn_between_tasks);
    RUN(many_arrays_of_any_length_go_up_in_few_copies);
    RUN(a_load_gets_each_vector_from_its_reader_or_keeps_nothing);
}
