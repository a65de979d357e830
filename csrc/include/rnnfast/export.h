/* RNNFAST_API marks what the shared library exports. */
#pragma once

#ifdef RNNFAST_BUILDING_SHARED
#define RNNFAST_API __attribute__((visibility("default")))
#else
#define RNNFAST_API
#endif
