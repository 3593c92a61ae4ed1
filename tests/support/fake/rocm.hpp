// The fake device's cards, events and pointers, as Halyard's HIP back end finds them through a model of ROCm's runtime.
#ifndef HYTEST_FAKE_ROCM_HPP
#define HYTEST_FAKE_ROCM_HPP

#include "device.hpp"

namespace hytest::fake::rocm {

void identify(FakeDevice &device, hy_impl_card *card);
bool event_done(FakeDevice &device, void *event);
void classify(FakeDevice &device, const void *pointer, int *memory, int *number);

} // namespace hytest::fake::rocm

#endif
