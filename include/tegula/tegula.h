// All of Tegula.
#pragma once

#include "tegula/array.h"
#include "tegula/atomics.h"
#include "tegula/control.h"
#include "tegula/device.h"
#include "tegula/elementwise.h"
#include "tegula/error.h"
#include "tegula/kernel.h"
#include "tegula/layout.h"
#include "tegula/ops.h"
#include "tegula/pointer.h"
#include "tegula/random.h"
#include "tegula/report.h"
#include "tegula/stream.h"
#include "tegula/tensor.h"
#include "tegula/tile.h"
#include "tegula/types.h"
