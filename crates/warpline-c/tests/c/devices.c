// The current device, copies without tasks, and field conversions.

#include "test.h"

static void entered_devices_nest(void) {
    warpline_device outer, current;
    OK(warpline_device_simulate(&outer));
    EXPECT(!warpline_device_current(&current));
    OK(warpline_device_enter(outer));
    if (HAS_DEVICE) {
        OK(warpline_device_enter(device));
        EXPECT(warpline_device_current(&current) && current == device);
        OK(warpline_device_leave());
    }
    FAILS(warpline_device_enter(INT32_MIN), WARPLINE_DEVICE_FAILED, "there is no simulated device");
    EXPECT(warpline_device_current(&current) && current == outer);
    OK(warpline_device_leave());
    FAILS(warpline_device_leave(), WARPLINE_NOT_ALLOWED, "entered no device");
}

static warpline_endpoint endpoint;

static void note(void *statuses, warpline_status status) {
    strcat(statuses, status == WARPLINE_OK ? "+" : "-");
    FAILS(warpline_endpoint_flush(endpoint), WARPLINE_NOT_ALLOWED, "in use");
}

static void completions_come_in_order_and_another_devices_memory_is_refused(void) {
    if (!HAS_DEVICE) return;
    warpline_device other, holder;
    warpline_buffer buffers[3];
    void *own, *pinned, *foreign;
    char statuses[8] = "";
    size_t pending;
    OK(warpline_device_simulate(&other));
    OK(warpline_buffer_create(device, WARPLINE_DEVICE_MEMORY, 8, &own, &buffers[0]));
    OK(warpline_buffer_create(device, WARPLINE_PINNED_MEMORY, 8, &pinned, &buffers[1]));
    OK(warpline_buffer_create(other, WARPLINE_DEVICE_MEMORY, 8, &foreign, &buffers[2]));
    OK(warpline_device_holding((char *)foreign + 3, &holder));
    EXPECT(holder == other);
    FAILS(warpline_device_check_holds(device, foreign, 8), WARPLINE_WRONG_DEVICE, "belongs to simulated device");
    OK(warpline_endpoint_create(device, &endpoint));
    OK(warpline_put(endpoint, own, "warpline", 8));
    FAILS(warpline_put(endpoint, foreign, "warpline", 8), WARPLINE_WRONG_DEVICE, "was used on");
    OK(warpline_get_async(endpoint, pinned, own, 8, note, statuses));
    OK(warpline_put_async(endpoint, NULL, pinned, 8, note, statuses));
    FAILS(warpline_put_async(endpoint, own, pinned, 8, NULL, NULL), WARPLINE_INVALID, "completion is null");
    do OK(warpline_endpoint_progress(endpoint, &pending)); while (pending);
    EXPECT(!strcmp(statuses, "+-") && !memcmp(pinned, "warpline", 8));
    OK(warpline_endpoint_release(endpoint));
    for (int i = 0; i < 3; i++) OK(warpline_buffer_release(buffers[i]));
}

// The lowest limb of 2^256 modulo the order of BN254.
static const uint32_t ONE_IN_MONTGOMERY_FORM = 0x4ffffffb;

static void scalars_convert_all_or_none(void) {
    static uint32_t scalars[100][8];
    for (int i = 0; i < 100; i++) scalars[i][0] = 1;
    warpline_conversion to = {WARPLINE_BN254, WARPLINE_SCALAR, WARPLINE_TO_MONTGOMERY}, from = to, points = to;
    from.direction = WARPLINE_FROM_MONTGOMERY, points.element = WARPLINE_G1_AFFINE;
    warpline_place places[] = {WARPLINE_ON_CPU, place};
    warpline_data x;
    OK(warpline_data_copy(rt, WARPLINE_VECTOR(scalars, 100), &x));
    OK(warpline_convert(to, x, places, 2));
    OK(warpline_data_read(x, WARPLINE_VECTOR(scalars, 100)));
    EXPECT(scalars[0][0] == ONE_IN_MONTGOMERY_FORM && scalars[99][0] == ONE_IN_MONTGOMERY_FORM);
    FAILS(warpline_convert(points, x, NULL, 0), WARPLINE_INVALID, "64 bytes");
    scalars[70][7] = UINT32_MAX;
    OK(warpline_data_write(x, WARPLINE_VECTOR(scalars, 100)));
    FAILS(warpline_convert(from, x, NULL, 0), WARPLINE_BAD_VALUES, "element 70");
    OK(warpline_data_read(x, WARPLINE_VECTOR(scalars, 100)));
    EXPECT(scalars[0][0] == ONE_IN_MONTGOMERY_FORM);
    OK(warpline_data_release(x));
    if (!HAS_DEVICE) return;

    void *memory;
    warpline_buffer buffer;
    OK(warpline_buffer_create(device, WARPLINE_DEVICE_MEMORY, sizeof scalars, &memory, &buffer));
    OK(warpline_endpoint_create(device, &endpoint));
    OK(warpline_put(endpoint, memory, scalars, sizeof scalars));
    OK(warpline_convert_on_device(from, device, NULL, memory, sizeof *scalars, 70));
    OK(warpline_get(endpoint, scalars, memory, sizeof scalars));
    EXPECT(scalars[69][0] == 1 && scalars[71][0] == ONE_IN_MONTGOMERY_FORM);
    OK(warpline_endpoint_release(endpoint)), OK(warpline_buffer_release(buffer));
}

int main(int argc, char **argv) {
    RUN(entered_devices_nest);
    RUN(completions_come_in_order_and_another_devices_memory_is_refused);
    RUN(scalars_convert_all_or_none);
}
