// Removes the copies that a program does not need, and adds those that its buffers do.
#pragma once

#include "plan/dataflow.h"

namespace rnnfast {

// Replaces stop_gradient and custom_gradient by their values, once BPTT has been derived.
void remove_gradient_markers(Dataflow& flow);

// Makes each state's next value one that the step computes for that state alone, as it is written
// to the state's own buffer. Each output gets a row for each row of the time block.
void give_results_buffers(Dataflow& flow);

// Arranges the backward step so that it can overwrite each carried gradient in place. The nodes
// that do so come last, and no other state's writer, other thread or later section reads the old
// value.
void protect_carries(Dataflow& flow);

}  // namespace rnnfast
